"""The discover stage: list the source into SQLite, so that a long list takes no memory."""

from pathlib import Path

from packline.core.own_files import MANIFEST, PAGE, REPORT
from packline.core.progress import WARNING, Watcher
from packline.core.recipe.model import Recipe, ResolvedRecipe, ResolvedSource
from packline.core.schema import in_label_order
from packline.core.splits import usual_place
from packline.pipeline.earlier_reading import as_read_before
from packline.pipeline.run import Run
from packline.pipeline.store_plans import schema_of
from packline.report.reading import MOST_CLASSES, Reading, reading_sentence
from packline.sources import open_source
from packline.sources.listing import Listing
from packline.sources.listing_writer import write_listing
from packline.storage.trees.base import Skip


def list_source(source: ResolvedSource, path: Path, own: Skip = frozenset()) -> Listing:
    """`own` is packline's output, which may lie within the source."""
    return write_listing(path, open_source(source).list_items(own), source.max_bytes)


def list_for_run(run: Run, source: ResolvedSource, name: str) -> Listing:
    output = run.output
    # An output in the source's own folder cannot be skipped whole.
    parts = [
        *map(output.store, run.published()),
        *(output.home / one for one in ("index", MANIFEST, REPORT, PAGE)),
    ]
    own: list[Path | str] = [output.path, output.home, *parts, run.destination.name]
    return list_source(source, output.listings / f"{name}.sqlite", frozenset(own))


def discover_source(
    run: Run, request: Recipe, recipe: ResolvedRecipe, overwrite: bool
) -> tuple[ResolvedRecipe, Listing]:
    """The recipe comes back with the kind that the source was read as."""
    run.progress.begin("discover")
    recipe, warnings = as_read_before(request, recipe, () if overwrite else run.published().values())
    recipe = recipe.working_in(run.output.listings)
    run.scans.begin_early(run.published().values())
    listing = list_for_run(run, recipe.source, "source")
    listing.facts.notices[:0] = warnings
    announce(run.progress, recipe.source.kind, listing)
    return recipe, listing


def reading_of(kind: str, listing: Listing) -> Reading:
    facts = listing.facts
    names = list(dict.fromkeys(name for group in facts.classes for _, name in in_label_order(group)))
    return {
        "kind": kind,
        "splits": {split: facts.own_splits[split] for split in sorted(facts.own_splits, key=usual_place)},
        "classes": names[:MOST_CLASSES],
        "class_count": len(names),
        "fields": schema_of(facts).as_json(),
    }


def announce(watcher: Watcher, kind: str, listing: Listing) -> None:
    """Say how the source was read and what was not understood, while stopping still costs nothing."""
    if listing.facts.own_splits:
        watcher.note(reading_sentence(reading_of(kind, listing)))
    for warning in dict.fromkeys(listing.facts.notices):
        watcher.note(WARNING + warning)
