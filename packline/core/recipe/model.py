"""The keys of a recipe and the values they take."""

import json
import math
import re
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    FiniteFloat,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

from packline.core.pixel_settings import Alpha, Codec, Filter, Icc, Metadata, Mode, Orientation, parse_size
from packline.core.recipe.classes import ClassSettings
from packline.core.recipe.download import DownloadSettings
from packline.core.recipe.keys import Affects, Section
from packline.core.recipe.source import ResolvedSource, SourceSettings
from packline.core.recipe.transforms import is_setting, normalize_transform
from packline.core.recipe.values import Count, Edge, Names, Positive, Size, parse_list
from packline.core.splits import parse_split_name
from packline.core.steps import StepCode


def _transform(entry: Any) -> Any:
    """Tuples become lists, as they will be when the manifest is read back."""
    return json.loads(json.dumps(normalize_transform(entry), default=_no_object))


def _no_object(value: Any) -> Any:
    raise ValueError("should hold only numbers, text and lists")


class SplitSettings(Section):
    affects = Affects.NOTHING

    train: Count | None = None
    valid: int | float | None = None
    test: int | float | None = None
    seed: int = 0
    resplit: Annotated[bool, Affects.STORE] = False
    folds: Annotated[Positive, Field(ge=2, le=1000)] | None = None
    stratify: Annotated[str | None, Affects.STORE] = None
    group: Annotated[str | None, Affects.STORE] = None
    duplicates: Annotated[Literal["report", "drop"], Affects.STORE | Affects.SELECTION] = "report"
    # What dropping does with copies whose labels differ.
    label_conflicts: Literal["stop", "keep_first", "drop_all"] = "stop"
    group_copies: bool = True
    limit: Positive | None = None
    only: Annotated[tuple[str, ...], BeforeValidator(parse_list)] = ()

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
        return tuple(parse_split_name(name) or name for name in names)


class ResizeSettings(Section):
    affects = Affects.PIXELS

    mode: Mode | None = None
    size: Annotated[tuple[Size, ...], BeforeValidator(parse_list)] = ()
    step: Edge = 64
    filter: Filter = "lanczos"
    exact: bool = False

    @field_validator("size")
    @classmethod
    def _ascending(cls, sizes: tuple[int | str, ...]) -> tuple[int | str, ...]:
        return tuple(sorted(set(sizes), key=lambda size: (math.prod(parse_size(size)), parse_size(size))))


class FilterSettings(Section):
    affects = Affects.SELECTION

    min_size: Positive | None = None
    max_aspect: Annotated[FiniteFloat, Field(ge=1)] | None = None
    min_sharpness: Annotated[FiniteFloat, Field(gt=0)] | None = None
    require: Names = ()
    classes: Names = ()
    # A text file of ids. What it leaves out shows in the listing.
    exclude: Annotated[str | None, Affects.SAVED] = None

    def __bool__(self) -> bool:
        return any(dict(self).values())


class TileSettings(Section):
    # Which objects and tiles are kept shows in the listing.
    affects = Affects.NOTHING

    size: Annotated[Size, Affects.PIXELS]
    overlap: Annotated[Count, Affects.STORE] = 0
    min_visible: Annotated[float, Field(ge=0, le=1)] = 0
    keep_empty: Annotated[float, Field(ge=0, le=1)] = 1

    @model_validator(mode="before")
    @classmethod
    def _bare_size(cls, value: Any) -> Any:
        return {"size": value} if isinstance(value, int | str) else value

    @field_validator("overlap")
    @classmethod
    def _under_the_size(cls, overlap: int, info: ValidationInfo) -> int:
        if "size" in info.data and overlap >= min(parse_size(info.data["size"])):
            raise ValueError("should be fewer pixels than tile.size")
        return overlap


class ImageSettings(Section):
    affects = Affects.PIXELS

    orientation: Orientation = "apply"
    alpha: Alpha = "white"
    max_pixels: Annotated[Positive, Affects.SELECTION] = 500_000_000
    # None converts, as `srgb` does. Stored digests tell the two apart.
    icc: Annotated[Icc | None, Affects.SOME_RECORDS] = None
    metadata: Annotated[Metadata, Affects.SOME_RECORDS] = "strip"
    # Without these, a TIFF that has more than one picture's colours is rejected.
    page: Annotated[Count | None, Affects.SAVED] = None
    extra_bands: Annotated[Literal["reject", "drop"], Affects.SAVED] = "reject"
    range: Annotated[tuple[FiniteFloat, FiniteFloat] | None, BeforeValidator(parse_list)] = None

    @field_validator("range")
    @classmethod
    def _low_then_high(cls, ends: tuple[float, float] | None) -> tuple[float, float] | None:
        if ends and ends[0] >= ends[1]:
            raise ValueError("should be a low value and a higher one, such as [0, 4095]")
        return ends


class AugmentSettings(Section):
    affects = Affects.STORE

    transforms: Annotated[
        tuple[Annotated[dict[str, dict[str, JsonValue]], BeforeValidator(_transform)], ...],
        Field(min_length=1),
    ]
    copies: Annotated[Positive, Field(le=1000)] = 1
    seed: int = 0
    # Without this, every transform draws the same random numbers.
    independent: Annotated[bool, Affects.SOME_RECORDS] = True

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
    affects = Affects.STORE

    path: Annotated[str | None, Affects.NOTHING] = None
    roots: Annotated[dict[str, str | list[str]], Affects.NOTHING] = Field(default={})
    single: Annotated[bool, Affects.NOTHING] = False
    format: str = "lmdb"
    codec: Annotated[Codec | None, Affects.PIXELS] = None
    quality: Annotated[Annotated[Positive, Field(le=100)] | None, Affects.PIXELS] = None
    digits: Annotated[Positive, Field(le=20)] | None = None
    prefix: Annotated[str, Field(pattern=r"^\w[\w.-]{0,99}$")] | None = None
    index: Literal["order", "filename"] = "order"
    shard_records: Positive | None = None
    shuffle: Annotated[bool | None, Affects.STORE | Affects.SAVED] = None


class RunSettings(Section):
    affects = Affects.NOTHING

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
    affects = Affects.NOTHING

    cron: str
    timezone: str | None = None


class Recipe(Section):
    source: SourceSettings = SourceSettings()
    download: DownloadSettings = DownloadSettings()
    classes: ClassSettings = ClassSettings()
    split: SplitSettings = SplitSettings()
    tile: TileSettings | None = None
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
