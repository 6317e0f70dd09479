"""One run on one output: its lock, its workers, and what it has to report."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from packline.core.errors import PacklineError
from packline.core.progress import current_watcher
from packline.core.recipe.model import Recipe, RunSettings
from packline.dataset.destination import Destination
from packline.dataset.stores import StoreRef, published
from packline.pipeline.donors import Donors
from packline.pipeline.staging import StagedStore, sweep
from packline.sources import open_source
from packline.sources.listing import Listing, PlannedItem
from packline.workers.cores import usable_cores
from packline.workers.pool import Pool, Workers

_LARGE_STORE = 20_000  # records


class Job:
    def __init__(self, destination: Destination, workers: Workers, writer: Workers) -> None:
        self.destination = destination
        self.output = destination.output
        # These see the local output. A cluster that shares only a bucket with us does not.
        self.workers = workers
        self.cluster: Workers | None = None
        # A process of its own, so that writing never waits for a free worker.
        self.writer = writer
        self.watcher = current_watcher()
        self.started = time.monotonic()
        self.recipe: Recipe | None = None
        self.overwrite = False
        # The stores that the run answers for, and the stages of those among them that it rebuilds.
        self.names: list[str] = []
        self.stages: list[StagedStore] = []
        # A stage for each store whose items were chosen from the source, whether or not it is built.
        self.planned: list[StagedStore] = []
        # The stores that it leaves as they are, having found every key.
        self.scanned: set[str] = set()
        self._early_scans: dict[str, Future[bool]] = {}
        self.found = 0
        self.ignored = 0
        self.rejects_allowed = 0
        self.standing_rejects = 0
        # By store: the items decoded in this run, and those rejected by the stage as it now stands.
        self.decoded: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.problems: list[str] = []
        self.beginnings: list[tuple[str, float]] = []

    def begin(self, stage: str, total: int | None = None) -> None:
        self.beginnings.append((stage, time.monotonic()))
        self.watcher.begin(stage, total)

    @property
    def listings(self) -> Path:
        return self.output.work / "listings"

    @property
    def width(self) -> int:
        """How many chunks can be worked on at once."""
        return (self.cluster or self.workers).size

    def shared(self, stage: StagedStore) -> str:
        """Where workers put a stage's chunks and shards."""
        return self.destination.shared_stage(stage.note.entry.token, on_cluster=self.cluster is not None)

    def chunk_place(self, stage: StagedStore, start: int) -> str:
        return f"{self.shared(stage)}/chunks/{start}"

    def workers_for(self, stage: StagedStore, items: list[PlannedItem]) -> Workers:
        """A chunk with records to reuse has to be done where the donors can be read."""
        if self.cluster in (None, self.workers):
            return self.workers
        donors = Donors(stage.donors, stage.recipe.image.max_pixels)
        return self.workers if any(map(donors.list_item, items)) else self.cluster or self.workers

    def published(self) -> dict[str, StoreRef]:
        return published(self.output, self.output.manifest())

    def scan_early(self) -> None:
        """Workers are idle while the source is listed, so they look through what may turn out to be current."""
        thread = ThreadPoolExecutor(1)
        for name, store in self.published().items():
            if not self.destination.is_remote and store.entry and store.entry.records >= _LARGE_STORE:
                self._early_scans[name] = thread.submit(self.destination.has_every_key, store, self.workers)
        thread.shutdown(wait=False)

    def has_every_key(self, store: StoreRef) -> bool:
        early = self._early_scans.pop(store.name, None)
        return early.result() if early else self.destination.has_every_key(store, self.workers)

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def has_too_many_rejects(self) -> bool:
        return self.standing_rejects + self.rejected.total() > self.rejects_allowed

    def list_source(self, recipe: Recipe, name: str) -> Listing:
        listing = Listing(self.listings / f"{name}.sqlite")
        own: list[Path | str] = [self.output.path.resolve(), self.output.home.resolve()]
        if self.destination.is_remote:
            own.append(self.destination.name)
        listing.write(open_source(recipe.source).list_items(frozenset(own)), recipe.source)
        return listing


@contextmanager
def open_job(
    destination: Destination, recipe: Recipe | None, on_wait: Callable[[], None] | None = None
) -> Iterator[Job]:
    """Take the output for a pack of the recipe, or with none, for a repair."""
    run = recipe.run if recipe else RunSettings()
    with ExitStack() as stack:
        pool, writer = Pool(run.workers or usable_cores(), run.image_seconds), Pool(1)
        job = Job(destination, pool, writer)
        job.recipe = recipe
        try:
            # Taking the output may start workers and then fail.
            stack.callback(pool.close)
            stack.enter_context(destination.taken(pool, on_wait))
            stack.callback(shutil.rmtree, job.listings, ignore_errors=True)
            # Workers end before the lock is given up.
            stack.callback(pool.close)
            stack.callback(writer.close)
            if recipe and run.cluster:
                _join_cluster(job, recipe, stack)
            sweep(job.output, set())
            job.started = time.monotonic()
            yield job
        except PacklineError as error:
            error.args = (destination.reworded(str(error)),)
            raise


def _join_cluster(job: Job, recipe: Recipe, stack: ExitStack) -> None:
    from packline.workers.cluster import Cluster

    assert recipe.run.cluster and recipe.source.path
    job.cluster = cluster = stack.enter_context(
        closing(Cluster(recipe.run.cluster, recipe.run.image_seconds))
    )
    home = job.destination.name if job.destination.is_remote else job.output.home
    cluster.check_shared(recipe.source.path, f"{home}/.work")
    if not job.destination.is_remote:
        job.workers = cluster
