"""Transforms that are given as plain data: each a name, with or without arguments."""

import inspect
import os
import warnings
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from packline.core.errors import UsageError
from packline.core.messages import did_you_mean
from packline.core.recipe.transforms import normalize_transform


def library() -> ModuleType:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it would ask the network
    import albumentations

    module: ModuleType = albumentations
    return module


def build_transforms(entries: Iterable[Any]) -> list[Any]:
    try:
        listed = [next(iter(normalize_transform(entry).items())) for entry in entries]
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
        raise UsageError(did_you_mean("transform", name, known))
    takes = list(inspect.signature(known[name]).parameters)
    for argument in arguments:
        # albumentations would only warn, and go on with its default.
        if argument not in takes:
            raise UsageError(did_you_mean(f"argument of {name}", str(argument), takes))
    if "transforms" in arguments:
        arguments = {**arguments, "transforms": build_transforms(arguments["transforms"])}
    try:
        with warnings.catch_warnings(action="ignore"):
            return known[name](**arguments)
    except (ValueError, TypeError) as error:
        said = " ".join(str(error).partition(" [type=")[0].split())
        raise UsageError(f"The transform {name} does not take these arguments: {said}.") from None
