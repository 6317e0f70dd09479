"""`scan` and `verify`: check every store at a path, and report."""

import os
import time
from contextlib import closing, suppress

from packline.core.errors import PacklineError
from packline.core.os_errors import translate_os_errors
from packline.core.own_files import PAGE, PAGE_START, find_own_file
from packline.core.progress import current_listener
from packline.dataset.checks import check_store
from packline.dataset.contents.fingerprint import find_fingerprint
from packline.dataset.key_checks import Depth, locate_safely
from packline.report import state
from packline.report.checks import build_check_report
from packline.report.model import Report
from packline.storage import location
from packline.storage.urls import is_url
from packline.workers.cores import usable_cores
from packline.workers.pool import Pool, Workers


@translate_os_errors()
def check_output(path: str | os.PathLike[str], depth: Depth) -> Report:
    started = time.monotonic()
    with closing(Pool(usable_cores())) as workers:
        if is_url(os.fspath(path)):
            from packline.commands.check_remote import check_url

            report = check_url(os.fspath(path), depth, lambda copy: _check_path(workers, str(copy), depth))
        else:
            report = _check_path(workers, os.path.abspath(os.path.expanduser(path)), depth)
    return {**report, "seconds": round(time.monotonic() - started, 2)}


def _check_path(workers: Workers, path: str, depth: Depth) -> Report:
    listener, found = current_listener(), workers.run(locate_safely, path)
    while True:
        total = sum(store.entry.records for store in found.indexed())
        listener.begin("scan" if depth == Depth.SCAN else "verify", total or None)
        report = build_check_report(
            found, [check_store(workers, store, depth, listener.advance) for store in found.stores]
        )
        if report["ok"] and depth > Depth.SCAN:
            report["fingerprint"] = find_fingerprint(found, workers)
        # A pack that published meanwhile would look like damage.
        if report["ok"] or found == (found := workers.run(locate_safely, path)):
            return {**report, "output": path}


def verify_output(output: str, deep: bool) -> Report:
    """Verify an output, and put the verdict at the top of its page if that can be written."""
    report = check_output(output, Depth.DEEP if deep else Depth.VERIFY)
    place = find_own_file(report["output"], PAGE)
    with suppress(OSError, PacklineError):
        if PAGE_START.match(page := location.read(place)):
            leaks = "leak" in (state.find_state(page) or "")
            found = (
                state.format_complete(verified=True, leaks=leaks)
                if report["ok"]
                else state.format_incomplete(report["error"])
            )
            location.write(place, state.replace_state(page, found))
    return report
