"""Where items come from. A new source is one module and one line in this table."""

import importlib
from pathlib import Path
from typing import TYPE_CHECKING

from packline.errors import UsageError
from packline.wording import unknown

if TYPE_CHECKING:
    from packline.recipe.model import SourceSettings
    from packline.sources.base import Source

# `kind: auto` takes the first that recognises the path.
SOURCES = {
    "coco": "coco:CocoSource",
    "tsv": "tsv:TsvSource",
    "lsun": "lsun:LsunSource",
    "store": "store:StoreSource",
    "table": "table:TableSource",
    "arrays": "arrays:ArraysSource",
    "folder": "folder:FolderSource",
}


def source_class(kind: str) -> "type[Source]":
    if kind not in SOURCES:
        raise UsageError(unknown("source kind", kind, ["auto", *SOURCES]))
    module, name = SOURCES[kind].split(":")
    found: type[Source] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return found


def detect_kind(path: Path) -> str:
    for kind in SOURCES:
        if source_class(kind).recognises(path):
            return kind
    raise UsageError(f"{path} is no source that packline knows: give a folder, a zip, a table or a store.")


def open_source(settings: "SourceSettings") -> "Source":
    """The source that a resolved recipe names."""
    assert settings.path is not None
    return source_class(settings.kind)(Path(settings.path), settings)
