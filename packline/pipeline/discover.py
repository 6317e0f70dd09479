"""The discover stage: list the source into SQLite, so that a long list takes no memory."""

from pathlib import Path

from packline.core.recipe.model import ResolvedRecipe, ResolvedSource
from packline.pipeline.run import Run
from packline.sources import open_source
from packline.sources.listing import Listing
from packline.sources.listing_writer import write_listing
from packline.storage.trees.base import Skip


def list_source(source: ResolvedSource, path: Path, own: Skip = frozenset()) -> Listing:
    """`own` is packline's output, which may lie within the source."""
    return write_listing(path, open_source(source).list_items(own), source.max_bytes)


def list_for_run(run: Run, source: ResolvedSource, name: str) -> Listing:
    own: list[Path | str] = [run.output.path.resolve(), run.output.home.resolve(), run.destination.name]
    return list_source(source, run.output.listings / f"{name}.sqlite", frozenset(own))


def discover_source(run: Run, recipe: ResolvedRecipe) -> Listing:
    run.progress.begin("discover")
    run.scans.begin_early(run.published().values())
    return list_for_run(run, recipe.source, "source")
