"""The `source` section of a recipe."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field, field_validator, model_validator

from packline.core.recipe.keys import Affects, Section
from packline.core.recipe.values import Count, Positive


class SourceSettings(Section):
    """The keys that every layout has. Any other is an option of the source's layout, which validates it."""

    model_config = ConfigDict(extra="allow")
    # What these keys do shows in the listing, which is hashed.
    affects = Affects.NOTHING

    path: str | None = None
    # Where `path` is given as a list: all but the first.
    more_paths: tuple[str, ...] = ()
    kind: Annotated[str, Affects.SAVED] = "auto"
    max_bytes: Positive = 1 << 30
    # Outlines stay vertices. Without this they are stored as masks.
    polygons: Annotated[bool, Affects.SAVED] = True
    upright_boxes: bool = False
    # The classes' names in the order of their labels, or a text file with a name a line.
    classes: str | tuple[str, ...] | None = None
    encoding: str | None = None
    ignore_label: Annotated[Count, Field(le=65535)] = 255

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, given: Any) -> Any:
        # Asking for detection is the same as naming no kind, so an output's saved kind still holds.
        if isinstance(given, dict) and given.get("kind") == "auto":
            given = {key: value for key, value in given.items() if key != "kind"}
        if isinstance(given, dict) and isinstance(paths := given.get("path"), list | tuple) and paths:
            return given | {"path": paths[0], "more_paths": paths[1:]}
        return given

    @property
    def options(self) -> dict[str, Any]:
        return self.model_extra or {}

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except (LookupError, ValueError):
            raise ValueError("should name an encoding, such as gbk or windows-1252") from None
        return name


class ResolvedSource(SourceSettings):
    path: str
    classes: tuple[str, ...] | None = None
    # Where this run may unpack what cannot be read in place.
    work: str | None = Field(default=None, exclude=True)

    @property
    def paths(self) -> tuple[str, ...]:
        return self.path, *self.more_paths
