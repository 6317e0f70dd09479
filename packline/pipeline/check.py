"""`scan` and `verify`: check every store at a path, and report."""

import os
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any

from packline.core.os_errors import translate_os_errors
from packline.core.progress import current_watcher
from packline.dataset.checks import CheckResult, Depth, check_store
from packline.dataset.key_checks import locate_safely
from packline.dataset.stores import FoundStores, StoreRef
from packline.report.model import Report, capped, verdict
from packline.storage.urls import is_url
from packline.workers.cores import usable_cores
from packline.workers.pool import Pool, Workers

PENDING = "Publishing is under way or was interrupted: the next pack finishes it."


@translate_os_errors()
def check_output(path: str | os.PathLike[str], depth: Depth) -> Report:
    started = time.monotonic()
    with closing(Pool(usable_cores())) as workers:
        if is_url(os.fspath(path)):
            from packline.pipeline.check_remote import check_url

            report = check_url(os.fspath(path), depth, lambda copy: _check_path(workers, str(copy), depth))
        else:
            report = _check_path(workers, os.path.abspath(os.path.expanduser(path)), depth)
    return {**report, "seconds": round(time.monotonic() - started, 2)}


def _check_path(workers: Workers, path: str, depth: Depth) -> Report:
    watcher, found = current_watcher(), workers.run(locate_safely, path)
    while True:
        total = sum(store.entry.records for store in found.stores if store.entry)
        watcher.begin("scan" if depth == Depth.SCAN else "verify", total or None)
        report = check_found(found, lambda store: check_store(workers, store, depth, watcher.advance))
        # A pack that published meanwhile would look like damage.
        if report["ok"] or found == (found := workers.run(locate_safely, path)):
            return {**report, "output": path}


def check_found(found: FoundStores, check: Callable[[StoreRef], CheckResult]) -> Report:
    splits: dict[str, dict[str, Any]] = {}
    problems = [PENDING] if found.manifest and found.manifest.pending else []
    warnings = []
    for title, store in zip(found.titles(), found.stores, strict=True):
        findings = check(store)
        lists = {**capped("missing", findings.missing), **capped("damaged", findings.damaged)}
        splits[title] = {"records": findings.records, **lists}
        problems += findings.problems
        warnings += findings.warnings
    if not found.stores and not problems:
        problems.append("Nothing is published there yet: run the pack again to finish it.")
    report = {
        "ok": True,
        "output": None,
        "format": found.stores[0].format if found.stores else None,
        "splits": splits,
        "problems": problems,
        "warnings": warnings,
    }
    return verdict(report)
