"""Fill in the keys that a recipe leaves out with the values that its output was packed with."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from packline.core.plugins import SOURCES, list_plugins
from packline.core.recipe.keys import Affects, list_keys
from packline.core.recipe.model import Recipe
from packline.core.recipe.source import SourceSettings
from packline.dataset.local_copies import fetch_manifest
from packline.dataset.manifest import Manifest
from packline.dataset.output_folder import OutputFolder
from packline.sources import MERGED, load_layout
from packline.storage import location
from packline.storage.urls import is_url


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
        # A kind says what one source is, so it comes only from a store that was packed from that source.
        earlier = same_source if str(key) == "source.kind" else same_format
        section = sections.get(key.section, getattr(recipe, key.section))
        if earlier and section is not None and not key.is_given(recipe) and key.is_given(earlier[0]):
            sections[key.section] = section.model_copy(update={key.name: key.read(earlier[0])})
    if recipe.resize.size and not recipe.resize.mode and same_format and same_format[0].resize.size:
        sections["resize"] = recipe.resize.model_copy(update={"mode": same_format[0].resize.mode})
    for before in same_source[:1] or [one for one in same_format[:1] if _has_moved(one.source)]:
        source = sections.get("source", recipe.source)
        sections["source"] = source.model_copy(update=_saved_options(before.source) | source.options)
    return recipe.model_copy(update=sections)


def _has_moved(source: SourceSettings) -> bool:
    """A source that is still at its old path is another one, and is read afresh."""
    return not location.exists(source.path or "")


def _saved_options(source: SourceSettings) -> dict[str, Any]:
    kinds = list_plugins(SOURCES) if source.kind == MERGED else {source.kind} & list_plugins(SOURCES).keys()
    fields = {name: field for kind in kinds for name, field in load_layout(kind).Options.model_fields.items()}
    return {
        name: value
        for name, value in source.options.items()
        if name in fields and Affects.SAVED in fields[name].metadata
    }


def _read_manifest(path: str, single: bool) -> Manifest:
    if not is_url(path):
        return OutputFolder(Path(path), single).manifest()
    with tempfile.TemporaryDirectory() as folder:
        return fetch_manifest(path, Path(folder)) or Manifest()
