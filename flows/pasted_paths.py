"""A path that was pasted often has a space or a newline around it."""

import os
from collections.abc import Mapping
from typing import Any

_PATH_KEYS = ("source.path", "source.classes", "output.path", "run.work_dir", "run.cluster")
_PATHS = ("recipe", "source", "output", *_PATH_KEYS)


def trim_pasted_paths(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """A flow's parameters. A path stays as it is if something has that very name."""
    return {name: _trim(name, value) for name, value in parameters.items()}


def _trim(name: str, value: Any) -> Any:
    if name == "overrides":
        return trim_pasted_paths(value)
    if name in _PATHS and isinstance(value, str):
        return value if os.path.lexists(os.path.expanduser(os.path.expandvars(value))) else value.strip()
    return value
