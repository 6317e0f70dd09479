"""Everything that decides a record's pixels. Light to import."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

# Part of every pixel key: raise it when the same settings start to give other pixels.
PIXEL_VERSION = 1

Mode = Literal["cover", "crop", "short_edge", "long_edge", "stretch", "pad", "buckets", "none"]
Filter = Literal["lanczos", "bicubic", "bilinear", "box", "hamming", "nearest"]
Codec = Literal["jpeg", "png", "webp", "raw", "keep", "copy"]
Orientation = Literal["apply", "ignore"]
Icc = Literal["ignore", "srgb"]
Metadata = Literal["strip", "keep"]
Alpha = Literal["white", "black", "drop", "keep"]


def parse_size(size: int | str) -> tuple[int, int]:
    """The width and height of `512` or of `512x384`."""
    width, _, height = str(size).partition("x")
    return int(width), int(height or width)


@dataclass(frozen=True, slots=True, kw_only=True)
class PixelSettings:
    mode: Mode = "none"
    sizes: tuple[int | str, ...] = ()  # ascending; empty exactly when the mode is "none"
    filter: Filter | Literal["albumentations"] = "lanczos"
    exact: bool = False
    orientation: Orientation = "apply"
    alpha: Alpha = "white"
    codec: Codec = "keep"
    quality: int = 95
    max_pixels: int = 500_000_000
    icc: Icc = "ignore"
    metadata: Metadata = "keep"
    page: int | None = 0  # of a TIFF. None rejects one that has several
    extra_bands: Literal["reject", "drop"] = "drop"
    range: tuple[float, float] | None = None  # what becomes 0 and 255 in a deep image
    step: int = 64  # of buckets


@dataclass(frozen=True, slots=True, kw_only=True)
class PartSettings:
    """Everything more that decides the pixels of a record's other pictures."""

    types: Mapping[str, str]
    ignore_label: int = 255
    # Whether a label map that fits both the file's pixels and the upright picture was drawn on the latter.
    # None means that it is unknown.
    upright: bool | None = False
    # Those of a label map's values. None leaves its channels as they are.
    colors: tuple[tuple[int, int, int], ...] | None = None
    # Each value of the map of classes, with the one that it becomes. None keeps them.
    values: tuple[tuple[int, int], ...] | None = None

    @property
    def class_map(self) -> str | None:
        """The label map that holds classes, where others may hold instances or depths."""
        maps = [name for name, kind in self.types.items() if kind == "label_map"]
        return "mask" if "mask" in maps else maps[0] if len(maps) == 1 else None
