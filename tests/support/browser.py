"""Headless Chromium that reaches one server on loopback and nothing else."""

import contextlib
import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-capabilities=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Only keeps a failure from hanging.
_PATIENCE_MS = 90_000


def find_chromium():
    names = [os.environ["CHROMIUM"]] if os.environ.get("CHROMIUM") else ["chromium", "chromium-browser"]
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.fail(
            f"This test needs Chromium, and {names[0]} was not found: install it "
            "(`apt-get install chromium`), or name its program in the CHROMIUM variable.",
            pytrace=False,
        )
    return path


@contextlib.contextmanager
def browsing(origin):
    program = find_chromium()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=_FLAGS)
        try:
            page = browser.new_page(
                base_url=origin, viewport={"width": 1300, "height": 1000}, service_workers="block"
            )
            page.route(lambda url: not url.startswith(f"{origin}/"), lambda route: route.abort())
            page.set_default_timeout(_PATIENCE_MS)
            expect.set_options(timeout=_PATIENCE_MS)
            yield page
        finally:
            browser.close()
