"""Layouts and formats are entry points, whether packline or another package brings them."""

import functools
from collections.abc import Mapping
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from packline.core.errors import UsageError
from packline.core.messages import did_you_mean

SOURCES, FORMATS = "packline.sources", "packline.formats"
_NOUNS = {SOURCES: "source kind", FORMATS: "format"}


@functools.cache
def list_plugins(group: str) -> Mapping[str, EntryPoint]:
    """The installed entry points, by name. None is imported."""
    found: dict[str, EntryPoint] = {}
    for one in sorted(_read_entry_points().select(group=group)):
        if (first := found.setdefault(one.name, one)).value != one.value:
            raise UsageError(
                f"Two installed packages bring the {_NOUNS[group]} '{one.name}' "
                f"({first.module} and {one.module}): uninstall one."
            )
    if not found:
        raise UsageError("packline is not fully installed: run `pip install -e .` in its folder.")
    return found


# Reading them opens a file in every installed package.
_read_entry_points = functools.cache(entry_points)


@functools.cache
def load_plugin(group: str, name: str) -> Any:
    if name not in (plugins := list_plugins(group)):
        raise UsageError(did_you_mean(_NOUNS[group], name, plugins))
    try:
        return plugins[name].load()
    except (ImportError, AttributeError) as error:
        raise UsageError(
            f"The {_NOUNS[group]} '{name}' does not load ({error}): "
            f"install the package that has {plugins[name].module} again, or uninstall it."
        ) from error
