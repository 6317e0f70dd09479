"""What a recipe key affects. Digests and the refusal of harmful changes go by this, and keep no list of keys."""

import enum
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict


class Affects(enum.Flag):
    """A key has its section's effect, unless it is annotated with its own."""

    NOTHING = 0
    # Which items become records. A change rebuilds the store from the images that it holds.
    SELECTION = 1
    # What a reader of the store finds. A change is refused without --overwrite.
    STORE = 2
    # That, and every image is decoded again.
    PIXELS = 4 | STORE
    # An existing output keeps the value that it was packed with, unless the recipe gives one.
    SAVED = 8
    # A change makes again just the records that it alters. See `pipeline/resize/outdated.py`.
    SOME_RECORDS = 16


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)

    affects: ClassVar[Affects] = Affects.NOTHING


class Key(NamedTuple):
    section: str
    name: str
    default: Any

    def __str__(self) -> str:
        return f"{self.section}.{self.name}"

    def read(self, recipe: Section) -> Any:
        section = getattr(recipe, self.section)
        return self.default if section is None else getattr(section, self.name)

    def is_given(self, recipe: Section) -> bool:
        section = getattr(recipe, self.section)
        return section is not None and self.name in section.model_fields_set


def list_keys(model: type[Section], effect: Affects) -> Iterator[Key]:
    """The keys of a recipe's sections that have this effect."""
    for section, holder in model.model_fields.items():
        for kind in (holder.annotation, *get_args(holder.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                for name, field in kind.model_fields.items():
                    own = (one for one in field.metadata if isinstance(one, Affects))
                    if effect in next(own, kind.affects):
                        yield Key(section, name, None if field.is_required() else field.default)
