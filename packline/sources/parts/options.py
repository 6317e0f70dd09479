"""`source.parts`: where the files of each of a record's pictures are."""

import re
from typing import Any, Literal

from pydantic import field_validator, model_validator

from packline.annotations import list_types
from packline.core.recipe.keys import Section
from packline.core.schema import AT_SIZE, CLASS_FIELDS, OBJECT_FIELDS
from packline.sources.base import LayoutOptions

_RESERVED = {"id", "copy", "captions", AT_SIZE, *CLASS_FIELDS, *OBJECT_FIELDS, *list_types()}


class Part(Section):
    path: str
    # By default a part named mask is a label map, and any other a photo.
    type: Literal["photo", "label_map"] | None = None
    # Otherwise an image that lacks it is rejected, unless its whole split does.
    optional: bool = False

    @model_validator(mode="before")
    @classmethod
    def _bare_pattern(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class PartOptions(LayoutOptions):
    parts: dict[str, Part] = {}

    @field_validator("parts", mode="before")
    @classmethod
    def _check_names(cls, parts: Any) -> Any:
        for name in parts if isinstance(parts, dict) else ():
            if "image" not in parts:
                raise ValueError("should have a pattern for image")
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,30}", str(name)) or name in _RESERVED:
                raise ValueError(f"cannot have a part named '{name}': name it like mask or depth_map")
        return parts or {}

    def part_types(self) -> dict[str, str]:
        return {
            name: part.type or ("label_map" if name == "mask" else "photo")
            for name, part in self.parts.items()
            if name != "image"
        }
