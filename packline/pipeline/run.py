"""One run on one output: its lock, its workers and its progress."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from packline.core.errors import PacklineError
from packline.core.progress import StageTimer, current_listener
from packline.core.recipe.model import RunSettings
from packline.dataset.checks import check_store
from packline.dataset.destination import Destination
from packline.dataset.key_checks import Depth
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import IndexedStore, list_published
from packline.pipeline.resize.reuse import ReusableRecords
from packline.pipeline.staging import StagedStore, remove_stale_staging
from packline.sources.listing import PlannedItem
from packline.workers.cores import usable_cores
from packline.workers.fork_server import take_fork_server
from packline.workers.pool import Pool, Workers

PRELOADED_MODULES = (
    "packline.pipeline.resize.worker",
    "packline.pipeline.serialize.writer",
    "packline.dataset.key_checks",
    "packline.imaging.parts",
    "packline.report.summaries",
    "packline.dataset.duplicates.search",
    # The usual source and format. Any other is loaded by each worker.
    "packline.sources.layouts.folder.layout",
    "packline.formats.numbered",
)
_LARGE_STORE = 20_000  # records


class KeyScans:
    """Checks whether published stores have all their keys."""

    def __init__(self, destination: Destination, workers: Workers) -> None:
        self._destination, self._workers = destination, workers
        self._early_scans: dict[str, Future[bool]] = {}

    def begin_early(self, stores: Iterable[IndexedStore]) -> None:
        """Scan large stores while the source is listed. The workers are idle then."""
        thread = ThreadPoolExecutor(1)
        for store in stores:
            if not self._destination.is_remote and store.entry.records >= _LARGE_STORE:
                self._early_scans[store.name] = thread.submit(self._scan, store)
        thread.shutdown(wait=False)

    def has_every_key(self, store: IndexedStore) -> bool:
        early = self._early_scans.pop(store.name, None)
        return early.result() if early else self._scan(store)

    def _scan(self, store: IndexedStore) -> bool:
        destination = self._destination
        return (
            destination.is_untouched(store)
            or check_store(self._workers, destination.fetch(store), Depth.SCAN).ok
        )


@dataclass(frozen=True, kw_only=True)
class Run:
    destination: Destination
    # These see the local output. A cluster that shares only a bucket with us does not.
    workers: Workers
    cluster: Workers | None
    # A process of its own, so that writing never waits for a free worker.
    writer: Workers
    scans: KeyScans
    progress: StageTimer

    @property
    def output(self) -> OutputFolder:
        return self.destination.output

    @property
    def width(self) -> int:
        """How many pieces can be worked on at once."""
        return (self.cluster or self.workers).size

    def published(self) -> dict[str, IndexedStore]:
        return list_published(self.output, self.output.manifest())

    def shared_folder(self, store: StagedStore) -> str:
        """Where workers put a store's chunks and shards."""
        return self.destination.shared_stage(store.entry.token, on_cluster=self.cluster is not None)

    def chunk_location(self, store: StagedStore, start: int) -> str:
        return f"{self.shared_folder(store)}/chunks/{start}"

    def workers_for(self, store: StagedStore, items: Iterable[PlannedItem]) -> Workers:
        """Choose the workers for a chunk. One that reuses records has to run where the old stores can be read."""
        if self.cluster is None or self.cluster is self.workers:
            return self.workers
        reusable = ReusableRecords(store.reusable_stores, store.recipe, store.entry)
        return self.workers if any(map(reusable.has_item, items)) else self.cluster


@contextmanager
def open_run(
    destination: Destination, settings: RunSettings, source: str | None, on_wait: Callable[[], None] | None
) -> Iterator[Run]:
    """Lock the output and start the workers. A cluster must be able to read `source`, if it is given."""
    with ExitStack() as stack:
        forks = stack.enter_context(take_fork_server(PRELOADED_MODULES))
        pool = Pool(settings.workers or usable_cores(), settings.image_seconds, forks)
        writer = Pool(1, forks=forks)
        try:
            # Locking the output may start workers and then fail.
            stack.callback(pool.close)
            stack.enter_context(destination.lock(pool, on_wait))
            stack.callback(shutil.rmtree, destination.output.listings, ignore_errors=True)
            # Workers end before the lock is given up.
            stack.callback(pool.close)
            stack.callback(writer.close)
            cluster = None
            if settings.cluster:
                cluster = stack.enter_context(_connect_cluster(settings, destination, source))
            workers = cluster if cluster and not destination.is_remote else pool
            remove_stale_staging(destination.output, set())
            yield Run(
                destination=destination,
                workers=workers,
                cluster=cluster,
                writer=writer,
                scans=KeyScans(destination, workers),
                progress=StageTimer(current_listener()),
            )
        except PacklineError as error:
            error.args = (destination.replace_local_path(str(error)),)
            raise


@contextmanager
def _connect_cluster(
    settings: RunSettings, destination: Destination, source: str | None
) -> Iterator[Workers]:
    from packline.workers.cluster import Cluster

    home = destination.name if destination.is_remote else str(destination.output.home)
    with closing(Cluster(str(settings.cluster), settings.image_seconds)) as cluster:
        cluster.check_shared(source or home, f"{home}/.work")
        yield cluster
