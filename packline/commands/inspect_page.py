"""`inspect --html`: the page for a store that is already there, whoever wrote it."""

import itertools
import tempfile
from contextlib import closing
from pathlib import Path

from packline.commands.check import check_output
from packline.core.errors import UsageError
from packline.core.os_errors import translate_os_errors
from packline.dataset.duplicates.groups import Duplicates, select_comparable, write_duplicates
from packline.dataset.key_checks import Depth, locate_safely
from packline.report.html import render_page
from packline.report.model import LONGEST_LIST
from packline.report.rejects import count_reasons, list_rejects
from packline.report.summaries import summarize_duplicates, summarize_store
from packline.report.thumbnails import MOST_SHEETS, count_thumbnails
from packline.storage.disk import write_atomically
from packline.workers.pool import Pool


@translate_os_errors()
def write_page(output: str, target: Path) -> None:
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise UsageError(f"--html writes a web page: give a name that ends in .html, not {target}.")
    report = check_output(output, Depth.SCAN)
    with closing(Pool(1)) as worker, tempfile.TemporaryDirectory(prefix="packline-") as scratch:
        found = worker.run(locate_safely, output)
        found.refuse_inside(target)
        shown = list(zip(found.titles(), found.stores, strict=True))[:MOST_SHEETS]
        summaries = {
            title: worker.run(summarize_store, store, None, count_thumbnails(len(shown)))
            for title, store in shown
        }
        indexed = select_comparable([store for store in found.indexed() if store.has_whole_index()])
        duplicates = None
        if indexed:
            copies = Duplicates(Path(scratch, "duplicates.sqlite"))
            worker.run(write_duplicates, indexed, copies.path)
            duplicates = worker.run(
                summarize_duplicates, copies, {store.name: (store, None) for store in indexed}
            )
    indexes = [store.open_index() for store in indexed]
    report["rejected"] = list(itertools.islice(list_rejects(indexes), LONGEST_LIST))
    target.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(target, render_page(report, summaries, duplicates, count_reasons(indexes), {}))
