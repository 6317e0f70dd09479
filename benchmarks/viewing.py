"""The viewer and `diff` on a million records: python -m benchmarks.viewing PHOTOS FOLDER [--count N]

The outputs are made from PHOTOS in FOLDER, and are kept there. They take about 12 GB. It needs Chromium.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import psutil
from playwright.sync_api import Page, sync_playwright

from benchmarks import synthetic
from benchmarks.commands import output_of, packline
from benchmarks.prefect_server import prefect_environment
from benchmarks.watching import own_memory, watch

_FILTERS = (
    "split=valid",
    "start=50000",
    "class=class 7",
    "text=photo",
    "text=abc photo",
    "min_size=64&max_size=80",
    "finding=duplicates",
    "finding=label_conflicts",
    "finding=dark",
    "split=train&class=class 7&text=photo&min_size=64&finding=duplicates",
    "max_sharpness=500",
)
# The records are listed, and every picture in the window has loaded.
_IS_SHOWN = """() => document.querySelector('#records').ariaBusy === 'false' && [...document.images].every(
    one => one.getBoundingClientRect().top > innerHeight || one.naturalWidth)"""
_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def make_outputs(photos: Path, folder: Path, count: int) -> tuple[Path, Path]:
    """The second is the first, packed again after some edits."""
    old, new = folder / f"old-{count}", folder / f"new-{count}"
    if not (new / "done").exists():
        images = synthetic.small_images(photos, folder / "small", count)
        for output in (old, new):
            table = synthetic.captioned(images, folder / f"{count}.csv", count, edited=output == new)
            if output == new:
                shutil.copytree(old, new, dirs_exist_ok=True)
            options = ("--size", "32", "--valid", "0.1", "--set", "split.group_copies=false")
            output_of(
                packline("pack", table, "-o", output, *options), prefect_environment(folder / "prefect")
            )
        (new / "done").touch()
    return old, new


@contextmanager
def _run_viewer(output: Path) -> Iterator[tuple[str, psutil.Process]]:
    with subprocess.Popen(
        packline("view", output, "--no-browser"), stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stderr
            if not (address := re.search(r"http://\S+", line := server.stderr.readline())):
                raise SystemExit(line)
            yield address[0], psutil.Process(server.pid)
        finally:
            server.terminate()


def _time_screen(page: Page, address: str) -> float:
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(address, wait_until="commit")
    page.wait_for_selector("#records", state="attached")
    page.wait_for_function(_IS_SHOWN, polling=20)
    return time.perf_counter() - started


@contextmanager
def _report_memory(server: psutil.Process) -> Iterator[None]:
    """The peak, without the pages of mapped files, which the system takes back when it needs them."""
    peaks, ended = [0], threading.Event()

    def sample() -> None:
        while not ended.wait(0.25):
            with suppress(OSError, psutil.Error):
                peaks.append(sum(own_memory(one.pid) for one in (server, *server.children(recursive=True))))

    threading.Thread(target=sample, daemon=True).start()
    yield
    ended.set()
    print(f"Memory: {max(peaks) / 1e6:,.0f} MB for the server and its workers")


def _wait_until_final(address: str, version: str | None, path: str) -> float:
    started = time.perf_counter()
    while not httpx.get(f"{address}{version}/{path}", timeout=None, trust_env=False).json()["is_final"]:
        time.sleep(2)
    return time.perf_counter() - started


def measure_viewer(output: Path, runs: int) -> None:
    shutil.rmtree(output / ".work/view", ignore_errors=True)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)
        page, started = browser.new_page(viewport={"width": 1400, "height": 900}), time.perf_counter()
        with _run_viewer(output) as (address, server), _report_memory(server):
            print(f"The server starts in {time.perf_counter() - started:.1f} s")
            print(f"The first screen, with nothing prepared: {_time_screen(page, address):.2f} s")
            version = page.get_attribute("body", "data-version")
            paths = {
                "the filters": "classes",
                "duplicates": "records?finding=leaks",
                "sharpness": "records?min_sharpness=1",
            }
            for what, path in paths.items():
                print(
                    f"Preparing {what}, once: {_wait_until_final(address, version, path):.1f} s", flush=True
                )
            for query in ("", *_FILTERS):
                seconds = [_time_screen(page, f"{address}?{query}") for _ in range(runs)]
                times = f"{statistics.median(seconds):.2f} s, at most {max(seconds):.2f}"
                print(f"{query or 'no filter'}: {times} ({page.inner_text('#status')})", flush=True)
        browser.close()


def measure_diff(old: Path, new: Path) -> None:
    _, samples = watch(packline("diff", old, new), dict(os.environ))
    records = sum(
        one["records"] for one in json.loads((old / "manifest.json").read_text())["stores"].values()
    )
    seconds, memory = samples[-1].time - samples[0].time, max(sample.memory for sample in samples)
    print(f"diff of {records:,} records: {seconds:.1f} s, {memory / 1e6:,.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=1_000_000, help="diff is also run on a tenth")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    pairs = [
        make_outputs(args.photos.resolve(), args.folder.resolve(), one)
        for one in (args.count // 10, args.count)
    ]
    for old, new in pairs:
        measure_diff(old, new)
    measure_viewer(pairs[-1][1], args.runs)


if __name__ == "__main__":
    main()
