"""Where items come from. A new source is one module and one line in this table."""

import functools
import importlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, cast

from packline.core.errors import UsageError
from packline.core.messages import did_you_mean
from packline.storage.remote_path import RemotePath
from packline.storage.urls import is_url

if TYPE_CHECKING:
    from packline.core.recipe.source import ResolvedSource, SourceSettings
    from packline.sources.base import Source

# `kind: auto` takes the first that recognises the path. Those that may be packed into their own folder
# come before `store`, or they would then be taken for one.
SOURCES = {
    "coco": "coco.source:CocoSource",
    "tsv": "tsv.source:TsvSource",
    "lsun": "lsun:LsunSource",
    "table": "table.source:TableSource",
    "store": "store:StoreSource",
    "parquet": "parquet.source:ParquetSource",
    "yolo": "yolo.source:YoloSource",
    "voc": "voc.source:VocSource",
    "arrays": "arrays.source:ArraysSource",
    "folder": "folder.source:FolderSource",
    "merged": "merged:MergedSource",
}
MERGED = "merged"
WITH_OBJECTS = ("coco", "yolo", "voc", MERGED)
WITH_PARTS = ("table", "folder", MERGED)
_READ_FROM_A_COPY = ("lsun", "store")
_NAMES_AT_A_GLANCE = 1000


def source_class(kind: str) -> "type[Source]":
    if kind not in SOURCES:
        raise UsageError(did_you_mean("source kind", kind, ["auto", *SOURCES]))
    module, name = SOURCES[kind].split(":")
    found: type[Source] = getattr(importlib.import_module(f"{__name__}.{module}"), name)
    return found


def detect_kind(path: str | Path, kinds: Iterable[str] | None = None) -> str:
    """A URL is given as a string."""
    recognises = (
        _recogniser_at(str(path)) if is_url(path) else lambda kind: source_class(kind).recognises(Path(path))
    )
    if found := next(filter(recognises, kinds or SOURCES), None):
        return found
    raise UsageError(f"{path} is no source that packline knows: give a folder, a zip, a table or a store.")


def kind_at(path: str, settings: "SourceSettings") -> str:
    return detect_kind(path if is_url(path) else Path(path), WITH_PARTS if settings.parts else None)


def _recogniser_at(url: str) -> Callable[[str], bool]:
    from packline.dataset.local_copies import local_copy
    from packline.sources.probe import holds_a_folder
    from packline.sources.store_copy import looks_like_a_store

    path = RemotePath(url, _NAMES_AT_A_GLANCE)
    copy = functools.cache(lambda: local_copy(url) if looks_like_a_store(path) else None)

    def recognises(kind: str) -> bool:
        if kind in _READ_FROM_A_COPY and holds_a_folder(path):
            return False
        where = copy() if kind in _READ_FROM_A_COPY else path
        return where is not None and source_class(kind).recognises(where)

    return recognises


def open_source(settings: "ResolvedSource") -> "Source":
    """The source that a resolved recipe names."""
    kind = source_class(settings.kind)
    if not is_url(settings.path):
        return kind(Path(settings.path), settings)
    if settings.kind in _READ_FROM_A_COPY:
        from packline.sources.store_copy import CopiedSource

        return cast("Source", CopiedSource(settings.path, settings, kind))
    return kind(RemotePath(settings.path), settings)
