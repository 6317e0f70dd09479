"""The report of a scan or a verification."""

from collections.abc import Iterable
from typing import Any

from packline.dataset.classes import find_class_problems
from packline.dataset.contents.fingerprint import read_fingerprint
from packline.dataset.key_checks import CheckResult
from packline.dataset.shared_files import shared_file_problems
from packline.dataset.stores import FoundStores, IndexedStore, PublishedStores
from packline.report.model import Report, add_verdict, truncate_list

PENDING = "Publishing is under way or was interrupted: the next pack finishes it."


def build_check_report(found: FoundStores, results: Iterable[CheckResult]) -> Report:
    splits: dict[str, dict[str, Any]] = {}
    problems = [PENDING] if found.is_pending else []
    warnings, classes = [], {}
    for title, store, result in zip(found.titles(), found.stores, results, strict=True):
        classes[title] = [*(store.entry.classes if isinstance(store, IndexedStore) else ()), *result.classes]
        lists = {**truncate_list("missing", result.missing), **truncate_list("damaged", result.damaged)}
        splits[title] = {"records": result.records, **lists}
        problems += result.problems
        warnings += result.warnings
    problems += find_class_problems(classes)
    if isinstance(found, PublishedStores) and not found.is_pending:
        problems += shared_file_problems(found.output, found.manifest)
    if not found.stores and not problems:
        problems.append("Nothing is published there yet: run the pack again to finish it.")
    report = {
        "ok": True,
        "output": None,
        "format": found.stores[0].format if found.stores else None,
        "fingerprint": read_fingerprint(found),
        "splits": splits,
        "problems": problems,
        "warnings": warnings,
    }
    return add_verdict(report)
