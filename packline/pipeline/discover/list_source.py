"""The discover stage: list the source into SQLite, so that a long list takes no memory."""

from pathlib import Path

from packline.core.own_files import MANIFEST, PAGE, REPORT
from packline.core.progress import WARNING, ProgressListener
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import sort_by_label
from packline.core.splits import display_sort_key
from packline.download.hashes import add_expected_hashes
from packline.pipeline.discover.exclusions import exclude_ids
from packline.pipeline.discover.listing_cache import load_or_list
from packline.pipeline.discover.pooling import pool_splits
from packline.pipeline.discover.source_defaults import fit_recipe_to_source
from packline.pipeline.discover.tiling import cut_into_tiles
from packline.pipeline.run import Run
from packline.pipeline.split.store_plans import build_schema
from packline.report.model import Report
from packline.report.reading import MOST_CLASSES, SourceSummary, describe_reading
from packline.sources import open_source
from packline.sources.class_edits import edit_classes
from packline.sources.listing import Listing
from packline.sources.listing_writer import write_listing
from packline.sources.skeletons import apply_flip
from packline.storage.trees.base import Skip
from packline.workers.pool import Workers


def list_source(recipe: ResolvedRecipe, path: Path, own: Skip = frozenset()) -> Listing:
    """`own` is packline's output, which may lie within the source."""
    entries = open_source(source := recipe.source).list_items(own)
    if column := recipe.download.hash_column:
        entries = add_expected_hashes(entries, column)
    entries = edit_classes(entries, recipe.classes) if recipe.classes.edits_names else entries
    listing = write_listing(path, entries, source.max_bytes)
    if source.flip_idx:
        listing.metadata.skeletons = apply_flip(listing.metadata.skeletons, source.flip_idx)
    return listing


def list_for_run(run: Run, recipe: ResolvedRecipe, name: str) -> Listing:
    output = run.output
    # An output in the source's own folder cannot be skipped whole.
    parts = [
        *map(output.store, run.published()),
        *(output.home / one for one in ("index", MANIFEST, REPORT, PAGE)),
    ]
    own: list[Path | str] = [output.path, output.home, *parts, run.destination.name]
    path = output.listings / f"{name}.sqlite"
    skip = {str(one) for one in own} - {recipe.source.path} | {str(output.work)}
    return load_or_list(output, recipe, path, skip, lambda: list_source(recipe, path, frozenset(own)))


def discover(run: Run, recipe: ResolvedRecipe) -> tuple[ResolvedRecipe, Listing]:
    """List the source. The recipe comes back with a folder to unpack things in, and the defaults for this source."""
    run.progress.begin("discover")
    recipe = recipe.working_in(run.output.listings)
    run.scans.begin_early(run.published().values())
    listing = list_for_run(run, recipe, "source")
    announce_source(run.progress, recipe.source.kind, listing)
    recipe = fit_recipe_to_source(run.workers, recipe, listing, run.progress.note)
    edit_listing(run.workers, recipe, listing, run.progress)
    return recipe, listing


def edit_listing(
    workers: Workers, recipe: ResolvedRecipe, listing: Listing, progress: ProgressListener
) -> None:
    """Apply the keys that change which items there are."""
    if recipe.split.resplit:
        pool_splits(listing)
    if recipe.tile:
        cut_into_tiles(workers, recipe, listing, progress)
    if recipe.filter.exclude:
        exclude_ids(listing, recipe.filter.exclude, recipe.source.encoding)


def describe_source(kind: str, listing: Listing) -> SourceSummary:
    metadata = listing.metadata
    names = list(dict.fromkeys(name for group in metadata.classes for _, name in sort_by_label(group)))
    return {
        "kind": kind,
        "splits": {
            split: metadata.own_splits[split] for split in sorted(metadata.own_splits, key=display_sort_key)
        },
        "classes": names[:MOST_CLASSES],
        "class_count": len(names),
        "fields": build_schema(metadata).as_json(),
    }


def summarize_source(recipe: ResolvedRecipe, listing: Listing, found: int) -> Report:
    """Return what a report says of the source, and of how it is resized."""
    source = recipe.source
    reading, ignored = describe_source(source.kind, listing), listing.metadata.ignored
    return {
        "source": source.path,
        "kind": source.kind,
        "reading": reading,
        "found": found,
        "ignored": ignored,
        "resize": {"mode": recipe.resize.mode, "size": list(recipe.resize.size)},
    }


def announce_source(listener: ProgressListener, kind: str, listing: Listing) -> None:
    """Say how the source was read and what was not understood, while stopping still costs nothing."""
    if listing.metadata.own_splits:
        listener.note(describe_reading(describe_source(kind, listing)))
    for warning in dict.fromkeys(listing.metadata.warnings):
        listener.note(WARNING + warning)
