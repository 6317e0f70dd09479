"""A run's `report.html`. What it shows of a store is kept until the store changes, so a rerun reads nothing."""

import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from markupsafe import Markup

from packline.core.errors import DataError, TransientError
from packline.core.own_files import PAGE
from packline.dataset.digests import hash_json
from packline.dataset.duplicates.groups import Duplicates
from packline.dataset.stores import FoundStores, IndexedStore, store_sort_key
from packline.pipeline.deduplicate import find_duplicates, hash_indexes
from packline.pipeline.run import Run
from packline.pipeline.stage_results import BuildResult
from packline.report import state
from packline.report.html import Summary, list_lacking_classes, render_page
from packline.report.model import Report
from packline.report.rejects import count_reasons
from packline.report.summaries import Sources, summarize_duplicates, summarize_store
from packline.report.thumbnails import MOST_SHEETS, count_thumbnails

# Raise it when a summary gains something, so that those on disk are made again.
_SUMMARY_VERSION = 5


class PageWriter:
    def __init__(self, run: Run, built: BuildResult) -> None:
        self._run = run
        self._thumbnails = count_thumbnails(min(len(built.plan.names), MOST_SHEETS))
        self._sources = {
            one.name: Sources(one.recipe, one.listing)
            for one in (*built.plan.planned, *built.stores.values())
        }
        self._warnings: list[str] = []

    def write(self, report: Report, stores: Sequence[IndexedStore], duplicates: Duplicates) -> None:
        """The stores are those of the report's splits, in order."""
        summaries = self._summarize(zip(report["splits"], stores, strict=True))
        copies = self._copies(duplicates)
        report["warnings"] += dict.fromkeys(self._warnings)
        report["warnings"] += [
            f"{title} has no record of {len(names):,} of the classes, such as {', '.join(names[:5])}."
            for title, names in list_lacking_classes(summaries).items()
        ]
        self._save(report, stores, summaries, copies, None)

    def write_stopped(self, report: Report, staged: Sequence[IndexedStore]) -> None:
        """The rejects are this run's, and the pictures those of the stores that are still published."""
        self._sources = {}  # their ranks are not those of the published stores
        stores = sorted(self._run.published().values(), key=store_sort_key)
        summaries = self._summarize(zip(FoundStores(stores).titles(), stores, strict=True))
        copies = self._copies(find_duplicates(self._run, stores)) if stores else None
        self._save(report, staged, summaries, copies, self._earlier_state())

    def _summarize(self, titled: Iterable[tuple[str, IndexedStore]]) -> dict[str, Summary]:
        shown = itertools.islice(titled, MOST_SHEETS)
        return {title: summary for title, store in shown if (summary := self.summary_of(store))}

    def _save(
        self,
        report: Report,
        stores: Sequence[IndexedStore],
        summaries: dict[str, Summary],
        copies: Summary | None,
        earlier: Markup | None,
    ) -> None:
        reasons = count_reasons(store.open_index() for store in stores if store.has_whole_index())
        page = render_page(report, summaries, copies, reasons, self._run.progress.seconds_by_stage(), earlier)
        self._run.destination.write_file(PAGE, page)

    def _earlier_state(self) -> Markup:
        """A run that stops has changed no store."""
        if not (published := self._run.published().values()):
            return state.format_unpublished()
        with suppress(FileNotFoundError):
            if known := state.find_state((self._run.output.home / PAGE).read_bytes()):
                return known
        if all(map(self._run.scans.has_every_key, published)):
            return state.format_complete(verified=False)
        return state.format_incomplete("Some keys are missing.")

    def summary_of(self, store: IndexedStore) -> Summary | None:
        shown = store.entry.recipe.get("filter"), store.entry.classes, store.entry.skeletons
        digest = hash_json([hash_indexes([store]), shown, self._thumbnails, _SUMMARY_VERSION])
        name = f"store{hash_json(store.name)[:8]}-{digest}"
        sources = self._sources.get(store.name)
        return self._load_or_make(
            name, lambda: self._run.workers.run(summarize_store, store, sources, self._thumbnails)
        )

    def _copies(self, found: Duplicates) -> Summary | None:
        stores = {name: (store, self._sources.get(name)) for name, store in self._run.published().items()}
        name = f"copies-{found.path.stem.partition('-')[2]}-{_SUMMARY_VERSION}"
        return self._load_or_make(name, lambda: self._run.workers.run(summarize_duplicates, found, stores))

    def _load_or_make(self, name: str, make: Callable[[], Summary]) -> Summary | None:
        path = self._run.output.cache_file(f"{name}.json")
        with suppress(OSError, ValueError):
            digest, summary = json.loads(path.read_bytes())
            if digest == hash_json([name, summary]):
                return dict(summary)
        try:
            summary = make()
        except (DataError, TransientError) as error:  # the stores matter more than their pictures
            self._warnings.append(f"{PAGE} lacks some pictures: {error}")
            return None
        # One that lacks the sources' pictures must not stand in for a later run's.
        if self._sources and not summary.get("failed"):
            path.write_text(json.dumps([hash_json([name, summary]), summary]))
        return summary
