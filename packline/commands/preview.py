"""List a source in a temporary folder, and make a few of its records to see what they cost."""

import json
import statistics
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packline.core.progress import current_listener
from packline.core.recipe.model import ResolvedRecipe
from packline.dataset.index import EXCLUDED, NO_REJECTS, UNAVAILABLE
from packline.formats.sharded import ShardWriter
from packline.pipeline.discover.list_source import announce_source, edit_listing, list_source
from packline.pipeline.discover.source_defaults import fit_recipe_to_source
from packline.pipeline.download.sample import download_sample
from packline.pipeline.resize.resizer import Resizer, ResizeRequest
from packline.pipeline.split.assign import split_listing
from packline.pipeline.split.classes import number_classes
from packline.pipeline.split.plan import check_transforms
from packline.pipeline.split.store_plans import plan_store
from packline.pipeline.staging import PlannedStore
from packline.sources.listing import Listing, PlannedItem
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Pool, Workers

_MOST_ITEMS, _LEAST_ITEMS, _MOST_SECONDS = 100, 10, 2


@dataclass
class Sample:
    """One entry in `seconds` and `bytes` for each item that was tried."""

    seconds: list[float] = field(default_factory=list)
    bytes: list[int] = field(default_factory=list)
    short_edges: list[int] = field(default_factory=list)
    rejected: int = 0
    unavailable: int = 0
    excluded: Counter[str] = field(default_factory=Counter)

    def scaled(self, values: Sequence[float], items: int) -> float:
        return items * statistics.fmean(values) if values else 0


@dataclass(frozen=True)
class Preview:
    recipe: ResolvedRecipe
    listing: Listing
    listing_seconds: float
    counts: dict[str, int]
    samples: dict[str, Sample]
    warnings: list[str]


@contextmanager
def preview_source(recipe: ResolvedRecipe) -> Iterator[Preview]:
    started = time.monotonic()
    with (
        tempfile.TemporaryDirectory(prefix="packline-") as scratch,
        closing(Pool(1, recipe.run.image_seconds)) as worker,
    ):
        recipe = recipe.working_in(Path(scratch))
        own = frozenset[Path | str]({Path(recipe.output.path).resolve(), recipe.output.path})
        listing = list_source(recipe, Path(scratch, "listing"), own)
        announce_source(current_listener(), recipe.source.kind, listing)
        recipe = fit_recipe_to_source(worker, recipe, listing, current_listener().note)
        edit_listing(worker, recipe, listing, current_listener())
        renumbered = number_classes(listing, recipe, {})
        counts, warnings = split_listing(listing, recipe)
        warnings += renumbered
        planned = {
            split: plan_store(recipe, listing, split, items, warnings.append)
            for split, items in counts.items()
        }
        listing_seconds = time.monotonic() - started
        check_transforms(worker, recipe)
        samples = {split: _sample(worker, store, counts[split]) for split, store in planned.items()}
        if listing.metadata.has_urls:
            failed, tried = (
                sum(one.unavailable for one in samples.values()),
                sum(len(one.seconds) for one in samples.values()),
            )
            warnings.append(
                f"{failed:,} of {tried:,} sampled URLs are unavailable. The time leaves out the downloads."
            )
        yield Preview(recipe, listing, listing_seconds, counts, samples, warnings)


def _sample(worker: Workers, store: PlannedStore, items: int) -> Sample:
    copies = store.recipe.copies_in(store.entry.split)
    # Steps of the golden ratio, so that wherever the time runs out, those tried are spread over the split.
    spread = (int(number * 0.6180339887 % 1 * items) for number in range(_MOST_ITEMS))
    places = range(items) if items <= _MOST_ITEMS else dict.fromkeys(spread)
    chosen = [list(store.listing.chosen(store.name, at * copies, (at + 1) * copies)) for at in places]
    if not store.listing.metadata.has_urls:
        return worker.run(_try_out, ResizeRequest.of(store), chosen, {})
    return worker.run(_try_out, ResizeRequest.of(store), *download_sample(chosen, store.recipe.download))


def _try_out(
    marker: CrashMarker,
    request: ResizeRequest,
    items: Sequence[Sequence[PlannedItem]],
    downloaded: Mapping[str, bytes],
) -> Sample:
    def make_resizer() -> Resizer:
        (resizer := Resizer(marker, request)).reader.downloaded = downloaded
        return resizer

    sample = Sample()
    for copies in items[:1]:  # the first also loads the codecs
        make_resizer().process(copies[0])
    resizer = make_resizer()
    for copies in items:
        started = time.perf_counter()
        size = 0
        for result, values in map(resizer.process, copies):
            if values and not isinstance(resizer.writer, ShardWriter):
                values = [value for _, value in resizer.writer.entries(0, result.as_record(values))]
            size += sum(map(len, values))
            if result.reason:
                break
        sample.seconds.append(time.perf_counter() - started)
        sample.bytes.append(size)
        sample.rejected += result.reason not in (None, *NO_REJECTS)
        sample.unavailable += result.reason == UNAVAILABLE
        sample.excluded.update([json.loads(result.detail or "")] if result.reason == EXCLUDED else [])
        if result.origin.width:
            sample.short_edges.append(min(result.origin.width, result.origin.height))
        if len(sample.seconds) >= _LEAST_ITEMS and sum(sample.seconds) > _MOST_SECONDS:
            break
    return sample
