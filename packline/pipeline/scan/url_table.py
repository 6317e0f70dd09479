"""Save the table of what became of each URL."""

from collections.abc import Iterable

from packline.dataset.stores import IndexedStore
from packline.pipeline.run import Run
from packline.report.model import Report
from packline.report.unavailable import URL_TABLE, select_with_urls, write_url_table


def add_url_table(run: Run, report: Report, published: Iterable[IndexedStore]) -> None:
    """It covers the whole output, also the stores that this run leaves alone."""
    if stores := select_with_urls(published):
        draft = run.output.work / URL_TABLE
        write_url_table(stores, draft)
        report["unavailable"]["table"] = run.destination.move_in(draft)
    else:
        (run.output.home / URL_TABLE).unlink(missing_ok=True)
