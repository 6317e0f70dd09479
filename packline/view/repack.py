"""The command that packs an output again as it was packed, but for the marked records."""

import json
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from packline.core.recipe.flags import RECIPE_KEYS
from packline.core.recipe.keys import Affects, list_keys
from packline.core.recipe.model import Recipe, RunSettings
from packline.dataset.stores import FoundStores, IndexedStore, PublishedStores
from packline.pipeline.resolve import list_given_settings

_FLAGS = {key: flag for flag, key in RECIPE_KEYS.items()}


def write_commands(found: FoundStores, output: str, marks: Path) -> list[str]:
    """One command, unless the stores were packed with different recipes. Another tool's store gets a new output."""
    exclude = ["--set", f"filter.exclude={_format_value(str(marks))}"]
    if not isinstance(found, PublishedStores):
        return [shlex.join(["packline", "pack", output, "-o", f"{output}-reviewed", *exclude])]
    by_settings: dict[tuple[str, ...], list[IndexedStore]] = {}
    for store in found.stores:
        by_settings.setdefault(tuple(_list_arguments(store, output)), []).append(store)
    return [
        shlex.join(["packline", "pack", *arguments, *_allow_rejects(stores), *exclude])
        for arguments, stores in by_settings.items()
    ]


def _list_arguments(store: IndexedStore, output: str) -> Iterator[str]:
    recipe = Recipe.model_validate(store.entry.recipe)
    settings, paths = list_given_settings(recipe), [str(recipe.source.path), *recipe.source.more_paths]
    # The output itself keeps the saved ones.
    for key in ("source.path", "source.more_paths", *map(str, list_keys(Recipe, Affects.SAVED))):
        settings.pop(key, None)
    if own := settings.pop("source.settings_by_source", None):
        settings["source.path"] = [{"path": path, **keys} for path, keys in zip(paths, own, strict=True)]
    yield from (*([] if own else paths), "-o", output)
    for key, value in settings.items():
        if key in _FLAGS and value is True:
            yield f"--{_FLAGS[key]}"
        elif key in _FLAGS:
            yield from (
                f"--{_FLAGS[key]}",
                ",".join(map(str, value)) if isinstance(value, list) else str(value),
            )
        else:
            yield from ("--set", f"{key}={_format_value(value)}")


def _format_value(value: Any) -> str:
    is_plain = (
        isinstance(value, str)
        and value.isprintable()
        and yaml.safe_dump(value, width=1e9, allow_unicode=True).startswith(f"{value}\n")
    )
    return value if is_plain else json.dumps(value, ensure_ascii=False)


def _allow_rejects(stores: Sequence[IndexedStore]) -> list[str]:
    """A manifest does not say how many were allowed, but as many as there are were."""
    indexes = [store.open_index() for store in stores]
    rejects = sum(index.count_rejects() for index in indexes)
    items = sum(index.count_rows() for index in indexes) if rejects else 0
    return ["--max-rejects", str(rejects)] if rejects > RunSettings().rejects_allowed(items) else []
