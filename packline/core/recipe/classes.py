"""The `classes` section of a recipe."""

from collections.abc import Iterable
from typing import Annotated

from pydantic import Field, model_validator

from packline.core.recipe.keys import Affects, Section
from packline.core.recipe.values import Count, Names

_MapValue = Annotated[Count, Field(le=65535)]
_Name = Annotated[str, Field(min_length=1)]


class ClassSettings(Section):
    # New names show in the listing, and new values in the digest of the label maps.
    affects = Affects.NOTHING

    # Both go by the names that the source gives.
    rename: dict[str, _Name] = Field(default={})
    drop: Names = ()
    values: dict[_MapValue, _MapValue] = Field(default={})

    @model_validator(mode="after")
    def _not_both(self) -> "ClassSettings":
        if both := self.rename.keys() & self.drop:
            raise ValueError(f"should either rename or drop {min(both)}")
        return self

    @property
    def edits_names(self) -> bool:
        return bool(self.rename or self.drop)

    def edit_name(self, name: str) -> str | None:
        """None for a class that is dropped."""
        return None if name in self.drop else self.rename.get(name, name)

    def edit_names(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.edit_name, names))))
