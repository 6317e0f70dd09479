"""Which destination a call means."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from packline.core.errors import UsageError
from packline.core.recipe.model import ResolvedRecipe, RunSettings
from packline.dataset.bucket_destination import BucketDestination
from packline.dataset.destination import Destination
from packline.dataset.local_copies import fetch_manifest
from packline.dataset.output_folder import OutputFolder
from packline.pipeline.repair import find_repairable
from packline.storage.paths import full_path
from packline.storage.urls import is_url


def open_destination(recipe: ResolvedRecipe) -> Destination:
    if not is_url(recipe.output.path):
        return Destination(OutputFolder(Path(recipe.output.path), recipe.output.single))
    return BucketDestination(recipe.output.path, recipe.run.work_dir)


def find_repair_destination(
    path: str, splits: Sequence[str], source: str | None, settings: RunSettings
) -> tuple[Destination, list[str]]:
    """The destination, and the names of its stores that the splits mean."""
    local_source = None if source and is_url(source) else source
    if not is_url(url := full_path(path)):
        output, names = find_repairable(path, splits, local_source)
        return Destination(output), names
    with tempfile.TemporaryDirectory() as folder:
        if fetch_manifest(url, Path(folder)) is None:
            raise UsageError(f"{url} has no manifest of packline's, so its source is unknown: pack it anew.")
        return BucketDestination(url, settings.work_dir), find_repairable(folder, splits, local_source)[1]
