"""Transforms that are given as plain data: each a name, with or without arguments."""

import inspect
import os
import warnings
from collections.abc import Iterable, Mapping
from types import ModuleType
from typing import Any

from packline.core.errors import UsageError
from packline.core.wording import unknown


def library() -> ModuleType:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it would ask the network
    import albumentations

    module: ModuleType = albumentations
    return module


def normalised(entry: Any) -> dict[str, dict[str, Any]]:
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
    """A recipe's list may hold `copies` and `seed` among its transforms."""
    return isinstance(entry, dict) and bool(entry) and entry.keys() <= {"copies", "seed"}


def transforms_of(entries: Iterable[Any]) -> list[Any]:
    try:
        listed = [next(iter(normalised(entry).items())) for entry in entries]
    except (UsageError, TypeError):
        raise UsageError(
            f"Each transform is written like {{'HorizontalFlip': {{'p': 0.5}}}}, not {entries}."
        ) from None
    return [_transform(name, arguments) for name, arguments in listed]


def _transform(name: str, arguments: dict[str, Any]) -> Any:
    module = library()
    known = {
        title: kind
        for title, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, module.BasicTransform | module.BaseCompose)
    }
    if name not in known:
        raise UsageError(unknown("transform", name, known))
    takes = list(inspect.signature(known[name]).parameters)
    for argument in arguments:
        # albumentations would only warn, and go on with its default.
        if argument not in takes:
            raise UsageError(unknown(f"argument of {name}", str(argument), takes))
    if "transforms" in arguments:
        arguments = {**arguments, "transforms": transforms_of(arguments["transforms"])}
    try:
        with warnings.catch_warnings(action="ignore"):
            return known[name](**arguments)
    except (ValueError, TypeError) as error:
        said = " ".join(str(error).partition(" [type=")[0].split())
        raise UsageError(f"The transform {name} does not take these arguments: {said}.") from None
