"""The keys of a recipe and the values they take."""

import json
import math
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    JsonValue,
    TypeAdapter,
    ValidationError,
    field_serializer,
    field_validator,
    model_validator,
)

from packline.core.pixel_settings import Alpha, Codec, Filter, Icc, Mode, Orientation, edges_of
from packline.core.recipe.transforms import is_setting, normalised
from packline.core.schema import AT_SIZE, CLASS_FIELDS, KEYPOINT_FIELDS, MASK_FIELDS, OBJECT_FIELDS
from packline.core.splits import split_named
from packline.core.steps import StepCode


def _no_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _as_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int) else value


def _transform(entry: Any) -> Any:
    """Tuples become lists, as they will be when the manifest is read back."""
    return json.loads(json.dumps(normalised(entry), default=_no_object))


def _no_object(value: Any) -> Any:
    raise ValueError("should hold only numbers, text and lists")


Positive = Annotated[int, BeforeValidator(_no_bool), Field(gt=0)]
Count = Annotated[int, BeforeValidator(_no_bool), Field(ge=0)]
# JPEG cannot hold a longer edge.
Edge = Annotated[int, BeforeValidator(_no_bool), Field(gt=0, le=65500)]
_EDGE = TypeAdapter(Edge)


def _size(value: Any) -> int | str:
    oblong = isinstance(value, str) and re.fullmatch(r"(\d+) ?[xX×] ?(\d+)", value.strip())
    try:
        width, height = map(_EDGE.validate_python, oblong.groups() if oblong else (value, value))
    except ValidationError as error:
        raise ValueError(
            error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
        ) from None
    return width if width == height else f"{width}x{height}"


# An edge, or a width and a height as in `512x384`.
Size = Annotated[int | str, BeforeValidator(_size)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_list)]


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


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, defer_build=True)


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
    path: str | None = None
    # Where `path` is given as a list: all but the first.
    more_paths: tuple[str, ...] = ()
    kind: str = "auto"
    recursive: bool = True
    layout: Literal["auto", "top"] = "auto"
    year: Positive | None = None
    column: str | None = None
    size: Size | None = None
    max_bytes: Positive = 1 << 30
    instances: bool = False
    masks: bool = False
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
    def _several_paths(cls, given: Any) -> Any:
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


class SplitSettings(Section):
    train: Count | None = None
    valid: int | float | None = None
    test: int | float | None = None
    seed: int = 0
    stratify: str | None = None
    group: str | None = None
    duplicates: Literal["report", "drop"] = "report"
    limit: Positive | None = None
    only: Annotated[tuple[str, ...], BeforeValidator(_as_list)] = ()

    @field_validator("stratify", mode="before")
    @classmethod
    def _by_label(cls, value: Any) -> Any:
        return ("label" if value else None) if isinstance(value, bool) else value

    @field_validator("valid", "test", mode="before")
    @classmethod
    def _count_or_fraction(cls, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, str):
            try:
                if value.endswith("%"):
                    value = float(f"{value[:-1].strip()}e-2")
                else:
                    value = int(value) if value.isdecimal() else float(value)
            except ValueError:
                value = -1
        if (type(value) is int and value >= 0) or (isinstance(value, float) and 0 <= value < 1):
            return value or 0
        raise ValueError("should be a whole count, or a fraction between 0 and 1")

    @field_validator("only")
    @classmethod
    def _usual_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(split_named(name) or name for name in names)


class ResizeSettings(Section):
    mode: Mode | None = None
    size: Annotated[tuple[Size, ...], BeforeValidator(_as_list)] = ()
    step: Edge = 64
    filter: Filter = "lanczos"
    exact: bool = False

    @field_validator("size")
    @classmethod
    def _ascending(cls, sizes: tuple[int | str, ...]) -> tuple[int | str, ...]:
        return tuple(sorted(set(sizes), key=lambda size: (math.prod(edges_of(size)), edges_of(size))))


class FilterSettings(Section):
    min_size: Positive | None = None
    max_aspect: Annotated[FiniteFloat, Field(ge=1)] | None = None
    min_sharpness: Annotated[FiniteFloat, Field(gt=0)] | None = None
    require: Names = ()
    classes: Names = ()

    def __bool__(self) -> bool:
        return any(dict(self).values())


class ImageSettings(Section):
    orientation: Orientation = "apply"
    alpha: Alpha = "white"
    max_pixels: Positive = 500_000_000
    icc: Icc = "ignore"
    range: Annotated[tuple[FiniteFloat, FiniteFloat] | None, BeforeValidator(_as_list)] = None

    @field_validator("range")
    @classmethod
    def _low_then_high(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("should be a low value and a higher one, such as [0, 4095]")
        return ends


class AugmentSettings(Section):
    transforms: Annotated[
        tuple[Annotated[dict[str, dict[str, JsonValue]], BeforeValidator(_transform)], ...],
        Field(min_length=1),
    ]
    copies: Annotated[Positive, Field(le=1000)] = 1
    seed: int = 0

    @model_validator(mode="before")
    @classmethod
    def _bare_list(cls, value: Any) -> Any:
        return cls.spelled_out(value) if isinstance(value, list | tuple) else value

    @staticmethod
    def spelled_out(value: Sequence[Any]) -> dict[str, Any]:
        """The transforms alone will do, and `copies` or `seed` may then stand among them."""
        keys = list(filter(is_setting, value))
        given = {key: setting for entry in keys for key, setting in entry.items()}
        return {"transforms": [entry for entry in value if entry not in keys], **given}


class OutputSettings(Section):
    path: str | None = None
    roots: dict[str, str | list[str]] = {}
    single: bool = False
    format: str = "lmdb"
    codec: Codec | None = None
    quality: Annotated[Positive, Field(le=100)] | None = None
    digits: Annotated[Positive, Field(le=20)] | None = None
    prefix: Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")] | None = None
    index: Literal["order", "filename"] = "order"
    shard_records: Positive | None = None
    shuffle: bool | None = None


class RunSettings(Section):
    workers: Positive | None = None
    max_rejects: str = "1%"
    image_seconds: Annotated[float, Field(gt=0, le=1e6)] = 120
    cluster: str | None = None
    work_dir: str | None = None

    @field_validator("workers", mode="before")
    @classmethod
    def _auto(cls, value: Any) -> Any:
        return None if value == "auto" else value

    @field_validator("max_rejects")
    @classmethod
    def _count_or_share(cls, value: str) -> str:
        if not re.fullmatch(r"[0-9]{1,18}|[0-9]{1,3}(\.[0-9]{1,18})?%", value):
            raise ValueError("should be a count such as 10, or a share such as 1%")
        return value

    def rejects_allowed(self, found: int) -> int:
        if self.max_rejects.endswith("%"):
            return math.ceil(Fraction(self.max_rejects[:-1]) * found / 100)
        return int(self.max_rejects)


class ScheduleSettings(Section):
    cron: str
    timezone: str | None = None


class Recipe(Section):
    source: SourceSettings = SourceSettings()
    split: SplitSettings = SplitSettings()
    resize: ResizeSettings = ResizeSettings()
    image: ImageSettings = ImageSettings()
    filter: FilterSettings = FilterSettings()
    steps: Names = ()
    augment: AugmentSettings | None = None
    output: OutputSettings = OutputSettings()
    run: RunSettings = RunSettings()
    schedule: ScheduleSettings | None = None

    @field_validator("augment", mode="before")
    @classmethod
    def _empty_is_none(cls, value: Any) -> Any:
        return None if value in ([], {}) else value

    def augment_in(self, split: str) -> AugmentSettings | None:
        return self.augment if split == "train" else None

    def copies_in(self, split: str) -> int:
        """How many records each item of the split becomes."""
        return augment.copies if (augment := self.augment_in(split)) else 1


class ResolvedSource(SourceSettings):
    path: str
    classes: tuple[str, ...] | None = None
    # Where this run may unpack what cannot be read in place.
    work: str | None = Field(default=None, exclude=True)

    @property
    def paths(self) -> tuple[str, ...]:
        return self.path, *self.more_paths


class ResolvedResize(ResizeSettings):
    mode: Mode


class ResolvedOutput(OutputSettings):
    path: str
    codec: Codec
    quality: int


class ResolvedRecipe(Recipe):
    """A recipe with full paths, the source's kind and the format's defaults. Every stage works from one."""

    source: ResolvedSource
    resize: ResolvedResize
    output: ResolvedOutput
    # The code of `steps`. It comes only from the caller's own recipe, and no manifest holds it.
    code: tuple[StepCode, ...] = Field(default=(), exclude=True)

    def working_in(self, folder: Path) -> "ResolvedRecipe":
        return self.model_copy(update={"source": self.source.model_copy(update={"work": str(folder)})})
