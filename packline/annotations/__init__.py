"""Annotation types. Each is one module in `types/`, and its name is the type's name in a manifest."""

import functools
import importlib
import pkgutil
from typing import TYPE_CHECKING

from packline.annotations import types
from packline.core.errors import DataError

if TYPE_CHECKING:
    from packline.annotations.base import AnnotationType


@functools.cache
def list_types() -> tuple[str, ...]:
    """Return the names of the types, without importing any."""
    return tuple(module.name for module in pkgutil.iter_modules(types.__path__))


@functools.cache
def load_type(name: str) -> "AnnotationType":
    if name not in list_types():
        raise DataError(f"This version of packline has no annotation type '{name}': upgrade packline.")
    found: AnnotationType = importlib.import_module(f"{types.__name__}.{name}").TYPE
    return found
