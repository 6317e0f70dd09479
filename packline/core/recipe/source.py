"""The `source` section of a recipe."""

import re
from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    field_serializer,
    field_validator,
    model_validator,
)

from packline.core.recipe.keys import Affects, Section
from packline.core.recipe.values import Count, Positive, Size
from packline.core.schema import AT_SIZE, CLASS_FIELDS, KEYPOINT_FIELDS, MASK_FIELDS, OBJECT_FIELDS

_NO_PART_NAMES = {
    "id",
    "copy",
    "captions",
    AT_SIZE,
    *CLASS_FIELDS,
    *OBJECT_FIELDS,
    *MASK_FIELDS,
    *KEYPOINT_FIELDS,
}


class Part(Section):
    """Where the files of one of a record's pictures are."""

    path: str
    # By default a part named mask is a label map, and any other a photo.
    type: Literal["photo", "label_map"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _bare_pattern(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value


class SourceSettings(Section):
    # What these keys do shows in the listing, which is hashed.
    affects = Affects.NOTHING

    path: str | None = None
    # Where `path` is given as a list: all but the first.
    more_paths: tuple[str, ...] = ()
    kind: Annotated[str, Affects.SAVED] = "auto"
    recursive: bool = True
    layout: Annotated[Literal["auto", "top"], Affects.SAVED] = "auto"
    year: Positive | None = None
    column: str | None = None
    size: Size | None = None
    max_bytes: Positive = 1 << 30
    instances: bool = False
    masks: bool = False
    # Outlines stay vertices. Without this they are stored as masks.
    polygons: Annotated[bool, Affects.SAVED] = True
    upright_boxes: bool = False
    # Their names in the order of their labels, or a text file with a name a line.
    classes: str | tuple[str, ...] | None = None
    encoding: str | None = None
    box_format: Literal["xywh", "xyxy", "xywh-normalized", "xyxy-normalized"] | None = None

    keypoints: bool | None = None
    # As pairs, since workers keep their sources by these settings, and a dict has no hash.
    parts: tuple[tuple[str, Part], ...] = ()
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

    @field_validator("parts", mode="before", json_schema_input_type=dict[str, str | Part])
    @classmethod
    def _named_parts(cls, parts: Any) -> Any:
        if not isinstance(parts, dict):
            return () if parts is None else parts
        if parts and "image" not in parts:
            raise ValueError("should have a pattern for image")
        for name in parts:
            if not re.fullmatch(r"[a-z][a-z0-9_]{0,30}", str(name)) or name in _NO_PART_NAMES:
                raise ValueError(f"cannot have a part named '{name}': name it like mask or depth_map")
        return tuple(parts.items())

    @field_serializer("parts")
    def _parts_by_name(self, parts: tuple[tuple[str, Part], ...]) -> dict[str, Any]:
        return {name: part.model_dump() for name, part in parts}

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
