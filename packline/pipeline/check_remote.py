"""Check an output in object storage."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from packline.dataset.checks import CheckResult, Depth
from packline.dataset.local_copies import fetch_index, fetch_manifest, is_as_uploaded, local_copy
from packline.dataset.stores import StoreRef, find_published
from packline.pipeline.check import check_found
from packline.report.model import Report
from packline.storage.urls import cache_folder, checked_url


def check_url(url: str, depth: Depth, check_copy: Callable[[Path], Report]) -> Report:
    """A scan downloads no store while every object is the one that was verified. Anything else checks a copy."""
    url = checked_url(url)
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="check-", dir=cache_folder()) as scratch:
        report = _scan_listing(url, Path(scratch)) if depth == Depth.SCAN else None
        if report is None:
            copy = local_copy(url, Path(scratch))
            text = json.dumps(check_copy(copy))
            report = json.loads(text.replace(json.dumps(str(copy))[1:-1], json.dumps(url)[1:-1]))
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

    def whole(store: StoreRef) -> CheckResult:
        return CheckResult(records=manifest.stores[store.name].records)

    return check_found(found, whole)
