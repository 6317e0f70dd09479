"""Where items come from. Each layout is an entry point in the group `packline.sources` that names a `Layout`."""

from pathlib import Path
from typing import TYPE_CHECKING, cast

from packline.core.plugins import SOURCES, load_plugin
from packline.storage.remote_path import RemotePath
from packline.storage.urls import is_url

if TYPE_CHECKING:
    from packline.core.recipe.source import ResolvedSource
    from packline.sources.base import Layout

# The kind of several sources that are packed as one.
MERGED = "merged"


def load_layout(kind: str) -> "type[Layout]":
    found: type[Layout] = load_plugin(SOURCES, kind)
    return found


def open_source(settings: "ResolvedSource") -> "Layout":
    layout = load_layout(settings.kind)
    if not is_url(settings.path):
        return layout(Path(settings.path), settings)
    if layout.needs_local_copy:
        from packline.sources.store_copy import CopiedSource

        return cast("Layout", CopiedSource(settings.path, settings, layout))
    return layout(RemotePath(settings.path), settings)
