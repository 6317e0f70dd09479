"""List a source in a temporary folder, and make a few of its records to see what they cost."""

import statistics
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packline.core.recipe.model import Recipe
from packline.dataset.destination import Destination
from packline.dataset.output_folder import OutputFolder
from packline.pipeline.plan import check_transforms, describe_stage, split_listing
from packline.pipeline.resize import Resizer, ResizeRequest
from packline.pipeline.run import Job
from packline.pipeline.staging import StagedStore
from packline.sources import open_source
from packline.sources.listing import Listing, PlannedItem
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Pool

_MOST_ITEMS, _LEAST_ITEMS, _MOST_SECONDS = 100, 10, 2


@dataclass
class Sample:
    """One entry in `seconds` and `bytes` for each item that was tried."""

    seconds: list[float] = field(default_factory=list)
    bytes: list[int] = field(default_factory=list)
    short_edges: list[int] = field(default_factory=list)
    rejected: int = 0

    def scaled(self, values: Sequence[float], items: int) -> float:
        return items * statistics.fmean(values) if values else 0


@dataclass(frozen=True)
class Preview:
    listing: Listing
    listing_seconds: float
    counts: dict[str, int]
    samples: dict[str, Sample]
    warnings: list[str]


@contextmanager
def previewed(recipe: Recipe) -> Iterator[Preview]:
    """The recipe is a resolved one."""
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="packline-") as scratch,
        closing(Pool(1, recipe.run.image_seconds)) as worker,
    ):
        job, listing = (
            Job(Destination(OutputFolder(Path(scratch))), worker, worker),
            Listing(Path(scratch, "listing")),
        )
        own = frozenset[Path | str]({Path(recipe.output.path or "").resolve(), recipe.output.path or ""})
        listing.write(open_source(recipe.source).list_items(own), recipe.source)
        counts = split_listing(listing, recipe)
        stages = {
            split: describe_stage(job, recipe, listing, split, items) for split, items in counts.items()
        }
        listing_seconds = time.monotonic() - started
        check_transforms(job, recipe)
        samples = {split: _sample(job, stage, counts[split]) for split, stage in stages.items()}
        yield Preview(listing, listing_seconds, counts, samples, [*listing.notices, *job.warnings])


def _sample(job: Job, stage: StagedStore, items: int) -> Sample:
    copies = stage.recipe.copies_in(stage.note.entry.split)
    # Steps of the golden ratio, so that wherever the time runs out, those tried are spread over the split.
    spread = (int(number * 0.6180339887 % 1 * items) for number in range(_MOST_ITEMS))
    places = range(items) if items <= _MOST_ITEMS else dict.fromkeys(spread)
    chosen = [list(stage.listing.chosen(stage.name, at * copies, (at + 1) * copies)) for at in places]
    order = ResizeRequest(
        recipe=stage.recipe, target=stage.located, arrays=stage.listing.array_layout is not None
    )
    return job.workers.run(_try_out, order, chosen)


def _try_out(marker: CrashMarker, order: ResizeRequest, items: Sequence[Sequence[PlannedItem]]) -> Sample:
    sample, form = Sample(), order.target.open()
    for copies in items[:1]:  # the first also loads the codecs
        Resizer(marker, order).outcome(copies[0], Resizer(marker, order).read)
    renderer = Resizer(marker, order)
    for copies in items:
        started = time.perf_counter()
        outcomes = [renderer.outcome(copy, renderer.read) for copy in copies]
        sample.seconds.append(time.perf_counter() - started)
        sample.bytes.append(0)
        for result, values in outcomes:
            if values and not form.is_sharded():
                values = [value for _, value in form.entries(0, result.as_record(values))]
            sample.bytes[-1] += sum(map(len, values))
        result = outcomes[0][0]
        sample.rejected += result.reason is not None
        if result.origin.width:
            sample.short_edges.append(min(result.origin.width, result.origin.height))
        if len(sample.seconds) >= _LEAST_ITEMS and sum(sample.seconds) > _MOST_SECONDS:
            break
    return sample
