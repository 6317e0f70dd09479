"""Settle every URL of a run's stores: from an earlier run, or by a download."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from packline.core.errors import DataError
from packline.core.links import Failure, is_linked
from packline.core.threads import thread_map
from packline.dataset.index import UNAVAILABLE
from packline.download.requests import PROBED_HOSTS, NetworkDown, Result
from packline.pipeline.deduplicate import drop_known_duplicates
from packline.pipeline.download import guards
from packline.pipeline.download.download_store import (
    DownloadStores,
    add_download_stores,
    as_download_store,
    list_copies,
)
from packline.pipeline.download.journal import Journal, open_journal
from packline.pipeline.download.link_table import LinkTable, open_link_table
from packline.pipeline.download.worker import find_reusable
from packline.pipeline.resize.resizer import ResizeRequest
from packline.pipeline.run import Run
from packline.pipeline.scan.run_report import report_stop, report_too_many_rejects
from packline.pipeline.split.resume import stage_stores
from packline.pipeline.stage_results import BuildResult
from packline.pipeline.staging import PlannedStore, StagedStore
from packline.sources.listing import DownloadOutcome

_BATCH_ITEMS = 1000
_SAVE_SECONDS = 2


def has_urls(built: BuildResult) -> bool:
    return any(store.listing.metadata.has_urls for store in (*built.plan.planned, *built.stores.values()))


def download_urls(
    run: Run, built: BuildResult, staged: Sequence[StagedStore], is_first: bool
) -> tuple[BuildResult, list[StagedStore]]:
    """Returns the stores to build. The first call adds any that was up to date until a link recovered."""
    current = [one for one in built.plan.planned if is_first and one.name not in built.stores]
    if not (stores := [*staged, *current]):
        return built, []
    settings = stores[0].recipe.download
    with open_link_table(settings) as links, open_journal(run.output, settings) as journal:
        stage = _Stage(run, built, stores, links, journal)
        stage.settle_known([add_download_stores(run, store) for store in staged], current)
        stage.fetch()
        stage.check(is_first)
        built, ready = stage.built, [stage.hand_over(store) for store in staged]
        outdated = [store for store in current if links.has_news(store.name)]
        for one in outdated:
            one.listing.set_downloads(one.name, links.list_outcomes(one.name))
    for store in ready:
        built = built.with_store(store)
    if not outdated:
        return built, ready
    drop_known_duplicates(restaged := stage_stores(run, outdated), run.published())
    plan = replace(built.plan, staged=[*built.plan.staged, *restaged], may_leak=True)
    built, restaged = download_urls(run, replace(built, plan=plan), restaged, False)
    return built, ready + restaged


class _Stage:
    def __init__(
        self, run: Run, built: BuildResult, stores: Sequence[PlannedStore], links: LinkTable, journal: Journal
    ) -> None:
        self._run, self._stores, self._links, self._journal = run, stores, links, journal
        self.built = replace(built, decoded=built.decoded.copy())
        self._settings = stores[0].recipe.download
        # The download stores, with their rejects.
        self._downloaded = replace(built, stores={}, rejected={})

    def settle_known(self, staged: Sequence[StagedStore], current: Sequence[PlannedStore]) -> None:
        self._run.progress.begin("urls")
        for store in self._stores:
            self._links.add_store(store)
        for published in self._run.published().values():
            if published.has_whole_index():
                self._links.add_published(published)
        self._links.settle_known(self._journal.entries(), [store.name for store in current])
        for store in staged:
            if store.reusable_stores or store.recipe.filter:
                self._settle_reusable(store)
        self._links.settle_failed_in_this_pack()

    def _settle_reusable(self, store: StagedStore) -> None:
        request = ResizeRequest.of(as_download_store(store))
        request = replace(request, reusable_stores=store.reusable_stores, remake=frozenset(store.remake))

        def find(batch: list[tuple[int, int]]) -> dict[int, DownloadOutcome]:
            found = self._run.workers.run(
                find_reusable, request, list_copies(store, [rank for _, rank in batch])
            )
            return {key: found[rank] for key, rank in batch if rank in found}

        for found in thread_map(
            find, self._links.list_open(store.name, _BATCH_ITEMS), self._run.workers.size
        ):
            self._links.settle(found)

    def fetch(self) -> None:
        if not (count := self._links.count_open()):
            return
        from packline.download.downloader import download_all

        self._run.progress.begin("download", count)
        # URLs that failed in an earlier pack are expected to fail again.
        is_watched = self._settings.max_unavailable < 1 and self._links.count_open(only_new=True)
        origins = self._links.list_live_origins(PROBED_HOSTS) if is_watched else None
        saved, failed = time.monotonic(), 0
        with (
            closing(DownloadStores(self._run, self._stores)) as downloads,
            closing(download_all(self._links.list_requests(), self._settings, origins)) as results,
        ):
            try:
                for result in results:
                    failed += bool(result and not self._take(result, downloads))
                    self._collect(downloads)
                    if time.monotonic() - saved > _SAVE_SECONDS:
                        self._journal.save()
                        self._run.progress.advance(failed)
                        saved, failed = time.monotonic(), 0
            except NetworkDown:
                self._journal.forget_unanswered()
                self._collect(downloads, is_last=True)
                raise self._stop(guards.NETWORK_DOWN) from None
            self._journal.save()
            self._collect(downloads, is_last=True)

    def _take(self, result: Result, downloads: DownloadStores) -> bool:
        """Returns whether it is a picture."""
        store, rank, fingerprint = self._links.find(result.key)
        if isinstance(result.outcome, Failure):
            self._links.settle(
                {result.key: DownloadOutcome(None, UNAVAILABLE, detail := result.outcome.as_json())}
            )
            self._journal.add([(fingerprint, detail, None)])
            return False
        with result.outcome as original:
            downloads.add(store, result.key, rank, original)
        return True

    def _collect(self, downloads: DownloadStores, *, is_last: bool = False) -> None:
        for store, resized, outcomes in downloads.collect(is_last=is_last):
            self._links.settle(outcomes, "fetched")
            self._run.progress.advance(len(outcomes))
            self.built.decoded[store.name] += resized["decoded"]
            rejected = self._downloaded.rejected.get(store.name, 0) + resized["rejected"]
            self._downloaded = self._downloaded.with_store(store, resized["decoded"], rejected)
            if self._downloaded.has_too_many_rejects:
                downloads.close()
                raise report_too_many_rejects(self._run, self._downloaded)

    def check(self, is_first: bool) -> None:
        if self.built.plan.planned:  # a repair keeps the records that there are
            self._links.mark_placeholders()
            self._journal.add(self._links.list_new_placeholders())
            self._journal.save()
        reason = is_first and guards.explain_mass_failure(self._links, self._settings)
        if reason := reason or guards.explain_loss(
            self._links, self.built.plan, self._stores, self._run.published()
        ):
            self._journal.forget_all()
            raise self._stop(reason)

    def _stop(self, reason: str) -> DataError:
        return report_stop(self._run, BuildResult(self.built.plan, {}), reason, counts_unread=False)

    def hand_over(self, store: StagedStore) -> StagedStore:
        """Tell the listing what the resize stage cannot find in the download stores."""
        store.listing.set_downloads(store.name, self._links.list_outcomes(store.name))
        remade = store.listing.chosen_at(store.name, store.remake)
        files = [item.rank for item in remade if not is_linked(item.fingerprint)]
        return replace(add_download_stores(self._run, store), remake=files)
