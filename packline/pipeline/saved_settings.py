"""Fill in the keys that a recipe leaves out with the values that its output was packed with."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packline.core.recipe.keys import Affects, list_keys
from packline.core.recipe.model import Recipe
from packline.dataset.manifest import Manifest
from packline.dataset.output_folder import OutputFolder
from packline.storage.urls import is_url

# These say what a source is, so they come only from a store that was packed from it.
_TRUE_OF_ONE_SOURCE = ("source.kind", "source.layout")


def apply_saved_settings(recipe: Recipe, source_paths: Sequence[str], output_path: str) -> Recipe:
    """The values come from a store of the same format, by preference that of train."""
    entries = _read_manifest(output_path, recipe.output.single).stores.values()
    saved = [
        Recipe.model_validate(one.recipe) for one in sorted(entries, key=lambda one: one.split != "train")
    ]
    same_source = [one for one in saved if [one.source.path, *one.source.more_paths] == list(source_paths)]
    same_format = [one for one in saved if one.output.format == recipe.output.format]
    sections: dict[str, Any] = {}
    for key in list_keys(Recipe, Affects.SAVED):
        earlier = same_source if str(key) in _TRUE_OF_ONE_SOURCE else same_format
        section = sections.get(key.section, getattr(recipe, key.section))
        if earlier and section is not None and not key.is_given(recipe) and key.is_given(earlier[0]):
            sections[key.section] = section.model_copy(update={key.name: key.read(earlier[0])})
    return recipe.model_copy(update=sections)


def _read_manifest(path: str, single: bool) -> Manifest:
    if not is_url(path):
        return OutputFolder(Path(path), single).manifest()
    from packline.dataset.local_copies import fetch_manifest

    with tempfile.TemporaryDirectory() as folder:
        return fetch_manifest(path, Path(folder)) or Manifest()
