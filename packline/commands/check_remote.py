"""Check an output in object storage."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from packline.dataset.key_checks import CheckResult, Depth
from packline.dataset.local_copies import fetch_index, fetch_manifest, is_as_uploaded, local_copy
from packline.dataset.locating import find_published
from packline.report.checks import build_check_report
from packline.report.model import Report, add_verdict
from packline.storage.urls import cache_folder, check_url_syntax


def check_url(url: str, depth: Depth, check_copy: Callable[[Path], Report]) -> Report:
    """A scan downloads no store while every object is the one that was verified. Anything else checks a copy."""
    url = check_url_syntax(url)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="check-", dir=cache_folder()) as scratch:
        report = _scan_listing(url, Path(scratch)) if depth == Depth.SCAN else None
        if report is None:
            copy = local_copy(url, Path(scratch))
            report = check_copy(copy)
            for key in ("problems", "warnings"):
                report[key] = [text.replace(str(copy), url) for text in report[key]]
            report = add_verdict(report)
    return {**report, "output": url}


def _scan_listing(url: str, folder: Path) -> Report | None:
    manifest = fetch_manifest(url, folder)
    found = find_published(folder)
    if manifest is None or found is None:
        return None
    for name, entry in manifest.stores.items():
        fetch_index(url, folder, entry)
        if not is_as_uploaded(url, name, entry, folder):
            return None
    return build_check_report(found, [CheckResult(records=store.entry.records) for store in found.stores])
