"""One run on one output: its lock, its workers, and what it has to report."""

import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from packline.output.folder import Output
from packline.output.locating import Located, published
from packline.output.publishing import finish_pending
from packline.packing.guards import check_names
from packline.packing.listing import Listing
from packline.packing.stage import Stage, sweep
from packline.progress import current_watcher
from packline.recipe.model import Recipe, RunSettings
from packline.sources import open_source
from packline.workers.cores import usable_cores
from packline.workers.pool import Pool, Workers


class Job:
    def __init__(self, output: Output, workers: Workers, writer: Workers) -> None:
        self.output = output
        self.workers = workers
        # A process of its own, so that writing never waits for a free worker.
        self.writer = writer
        self.watcher = current_watcher()
        self.started = time.monotonic()
        self.recipe: Recipe | None = None
        self.overwrite = False
        # The stores that the run answers for, and the stages of those among them that it rebuilds.
        self.names: list[str] = []
        self.stages: list[Stage] = []
        self.found = 0
        self.ignored = 0
        self.rejects_allowed = 0
        self.standing_rejects = 0
        # By store: the items decoded in this run, and those rejected by the stage as it now stands.
        self.decoded: Counter[str] = Counter()
        self.rejected: Counter[str] = Counter()
        self.warnings: list[str] = []
        self.problems: list[str] = []

    @property
    def listings(self) -> Path:
        return self.output.work / "listings"

    def published(self) -> dict[str, Located]:
        return published(self.output, self.output.manifest())

    def warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)

    def has_too_many_rejects(self) -> bool:
        return self.standing_rejects + self.rejected.total() > self.rejects_allowed

    def list_source(self, recipe: Recipe, name: str) -> Listing:
        listing = Listing(self.listings / f"{name}.sqlite")
        own = frozenset(path.resolve() for path in (self.output.path, self.output.home))
        listing.write(open_source(recipe.source).findings(own), recipe.source)
        return listing


def output_of(recipe: Recipe) -> Output:
    assert recipe.output.path
    return Output(Path(recipe.output.path), recipe.output.single)


@contextmanager
def open_job(output: Output, run: RunSettings, on_wait: Callable[[], None] | None = None) -> Iterator[Job]:
    """Take the output, and finish any publishing that an earlier run began."""
    check_names(output)
    with (
        output.locked(on_wait),
        closing(Pool(run.workers or usable_cores(), run.image_seconds)) as workers,
        closing(Pool(1)) as writer,
    ):
        job = Job(output, workers, writer)
        try:
            finish_pending(output, workers)
            sweep(output, set())
            yield job
        finally:
            shutil.rmtree(job.listings, ignore_errors=True)
