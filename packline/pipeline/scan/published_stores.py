"""The scan stage: look in the published stores for every key, and report."""

from packline.dataset.checks import check_store
from packline.dataset.key_checks import CheckResult, Depth
from packline.dataset.stores import FoundStores, IndexedStore, store_sort_key
from packline.pipeline.deduplicate import find_duplicates
from packline.pipeline.run import Run
from packline.pipeline.scan.run_page import PageWriter
from packline.pipeline.scan.run_report import add_duplicates, build_run_report, save_report
from packline.pipeline.scan.url_table import add_url_table
from packline.pipeline.stage_results import PublishResult
from packline.report.checks import build_check_report
from packline.report.model import Report, make_failure


def scan_published(run: Run, published: PublishResult) -> Report:
    """Write the report, and return it if all is whole."""
    built, plan, everything = published.built, published.built.plan, run.published()
    stores = sorted((store for name, store in everything.items() if name in plan.names), key=store_sort_key)
    # A store that could not be repaired has damage that a scan would not show.
    depth = Depth.VERIFY if plan.problems else Depth.SCAN

    def check(store: IndexedStore) -> CheckResult:
        is_scanned = store.name in plan.current and store.name not in built.stores
        if is_scanned or run.destination.is_untouched(store):
            return CheckResult(records=store.entry.records)
        return check_store(run.workers, run.destination.fetch(store), depth)

    run.progress.begin("scan")
    checked = build_check_report(FoundStores(stores), map(check, stores))
    checked["warnings"] += published.warnings
    report = build_run_report(run, built, stores, checked)
    report |= {"changes": published.changes} if published.changes else {}
    run.progress.begin("report")
    add_url_table(run, report, everything.values())
    # Also the stores that this run leaves alone, since a leak between splits needs both.
    duplicates = find_duplicates(run, [*stores, *(one for one in everything.values() if one not in stores)])
    add_duplicates(run, report, duplicates)
    PageWriter(run, built).write(report, stores, duplicates)
    save_report(run, report)
    if not report["ok"]:
        raise make_failure(report)
    return report
