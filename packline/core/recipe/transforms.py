"""The ways in which a recipe may spell a transform."""

from collections.abc import Mapping
from typing import Any

from packline.core.errors import UsageError


def normalize_transform(entry: Any) -> dict[str, dict[str, Any]]:
    """`{name: arguments}`, from that, a bare name, or the arguments with a `name` among them."""
    match entry:
        case str():
            return {entry: {}}
        case {"name": str(name), "args": Mapping()} if len(entry) == 2:
            return {name: dict(entry["args"])}
        case {"name": str(name)}:
            return {name: {key: value for key, value in entry.items() if key != "name"}}
        case Mapping() if len(entry) == 1:
            ((name, arguments),) = entry.items()
            if isinstance(name, str) and isinstance(arguments or {}, Mapping):
                return {name: dict(arguments or {})}
    raise UsageError("should list transforms, each written like `HorizontalFlip: {p: 0.5}`")


def is_setting(entry: Any) -> bool:
    """A recipe's list may hold the other keys of `augment` among its transforms."""
    return isinstance(entry, dict) and bool(entry) and entry.keys() <= {"copies", "seed", "independent"}
