"""Label maps. Their values are classes, so they are only ever picked, and stored without loss."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.core.errors import Reason, Rejected, UsageError
from packline.imaging.decode import GREY_STRETCH, open_page, orientation_in, translate_decode_errors
from packline.imaging.depth import layout_of
from packline.imaging.exact import apply_orientation
from packline.imaging.geometry import Placement, Size
from packline.imaging.guards import check_pixels
from packline.imaging.signatures import identify

Values = NDArray[Any]


@dataclass(frozen=True, slots=True)
class LabelMap:
    values: Values  # H x W of 8 or 16 bits, or H x W x C where colours stand for the classes
    palette: list[int] | None = None
    orientation: int = 1

    @property
    def size(self) -> Size:
        return self.values.shape[1], self.values.shape[0]

    @property
    def is_colour(self) -> bool:
        """Grey that was saved as RGB is not."""
        return self.values.shape[2:] in ((3,), (4,)) and bool(
            (self.values[..., 1:3] != self.values[..., :1]).any()
        )

    def to_indexes(self, colors: Sequence[Sequence[int]] | None) -> "LabelMap":
        """Give each pixel the number of its colour. With no colours, the map has to be grey."""
        if self.values.ndim == 2:
            return self
        if not colors or self.values.shape[2] < 3:
            if self.is_colour:
                raise UsageError(
                    "A label map is in colour: set source.colors to the [R, G, B] of each label."
                )
            return LabelMap(self.values[..., 0], None, self.orientation)
        weights = np.array([1 << 16, 1 << 8, 1])
        codes, known = self.values[..., :3] @ weights, np.array(colors) @ weights
        order = np.argsort(known, kind="stable")
        numbers = order[np.searchsorted(known[order], codes).clip(max=len(known) - 1)]
        if (unknown := known[numbers] != codes).any():
            colour = self.values[unknown][0, :3].tolist()
            raise Rejected(Reason.MALFORMED, f"the colour {colour} is not in source.colors")
        palette = [level for colour in colors[:256] for level in colour]
        return LabelMap(
            numbers.astype(np.uint8 if len(colors) <= 256 else np.uint16), palette, self.orientation
        )

    def replace_values(self, table: Mapping[int, int], ignore_label: int) -> "LabelMap":
        """Any value that the table lacks becomes the ignore label. Each label keeps the colour of its first value."""
        if self.values.ndim != 2:
            raise UsageError(
                "classes.values is for label maps of numbers, and these are in colour: set source.colors."
            )
        lookup = np.full(
            1 << 16, ignore_label, np.uint8 if max(ignore_label, *table.values()) < 256 else np.uint16
        )
        lookup[list(table)] = list(table.values())
        palette = [0] * 768
        for old, new in sorted(table.items(), reverse=True) if self.palette else ():
            if max(old, new) < 256:
                palette[3 * new : 3 * new + 3] = [*(self.palette or ())[3 * old : 3 * old + 3], 0, 0, 0][:3]
        return LabelMap(lookup[self.values], self.palette and palette, self.orientation)

    def orient(self, orientation: int) -> "LabelMap":
        if orientation == 1:
            return LabelMap(self.values, self.palette)
        return LabelMap(
            np.asarray(apply_orientation(Image.fromarray(self.values), orientation)), self.palette
        )

    def resize(self, placement: Placement, ignore_label: int) -> "LabelMap":
        """Each pixel takes the value under its centre."""
        left, top, right, bottom = placement.visible_box
        columns, rows = (
            ((2 * (np.arange(start, stop) - placement.offset[axis]) + 1) * placement.original[axis])
            // (2 * placement.scaled[axis])
            for axis, (start, stop) in enumerate(((left, right), (top, bottom)))
        )
        shape = (*placement.size[::-1], *self.values.shape[2:])
        values, seen = np.zeros(shape, self.values.dtype), np.zeros(shape[:2], bool)
        values[top:bottom, left:right], seen[top:bottom, left:right] = self.values[rows][:, columns], True
        return LabelMap(fill_with_ignore_label(values, ~seen, ignore_label), self.palette)

    def encode(self) -> bytes:
        image = Image.fromarray(self.values)
        if self.palette and image.mode == "L":
            # With a short palette Pillow would write fewer bits, and cut the higher values.
            image.putpalette((self.palette + [0] * 768)[:768])
        image.save(out := io.BytesIO(), "PNG")
        return out.getvalue()


def fill_with_ignore_label(values: Values, where: NDArray[np.bool_], ignore_label: int) -> Values:
    if not where.any():
        return values
    values = values.astype(np.uint16 if ignore_label > 255 and values.ndim == 2 else values.dtype)
    values[where] = min(ignore_label, np.iinfo(values.dtype).max)
    return values


def decode_label_map(data: bytes, max_pixels: int, page: int | None = 0) -> LabelMap:
    kind = identify(data)
    with translate_decode_errors(data, kind):
        image = open_page(data, kind, page)
        check_pixels(*image.size, max_pixels)
        layout, values = layout_of(image), np.array(image)
        palette = image.getpalette() if image.mode == "P" else None
        orientation = 1 if kind == "TIFF" else orientation_in(image.info)
    if values.ndim == 3 and (";16" in layout or image.mode not in ("RGB", "RGBA", "LA")):
        raise Rejected(Reason.UNSUPPORTED, "its colours cannot be kept exactly: save it with one band")
    if layout in GREY_STRETCH:
        values //= GREY_STRETCH[layout]
    labels = values.astype(np.uint8 if values.itemsize == 1 else np.uint16)
    if not np.array_equal(labels, values):
        raise Rejected(Reason.UNSUPPORTED, "its values are not all whole numbers from 0 to 65,535")
    return LabelMap(labels, palette, orientation)
