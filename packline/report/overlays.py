"""Draw label maps and annotations into a thumbnail's pixels, so that they add nothing to the page's size."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from packline.annotations import load_type
from packline.annotations.geometry import Array
from packline.core.schema import Fields, Schema

_TINTS = np.random.default_rng(5).integers(40, 256, (251, 3), np.uint8)
_MOST_SHAPES, _MOST_MASKS = 5000, 100


def draw_label_map(photo: Image.Image, values: Array) -> None:
    """Tint the photo wherever the value is not 0."""
    numbers = values.astype(np.int32)
    if numbers.ndim == 3:
        numbers = numbers @ np.array([1, 7, 49, 0], np.int32)[: numbers.shape[2]]
    seen = np.asarray(Image.fromarray(numbers).resize(photo.size, Image.Resampling.NEAREST))
    photo.paste(
        Image.fromarray(_TINTS[seen % len(_TINTS)]), mask=Image.fromarray(np.uint8(140) * (seen != 0))
    )


def draw_annotations(
    photo: Image.Image, scale: float, fields: Fields, schema: Schema, *, is_crowded: bool
) -> None:
    """The page draws the objects' own boxes with their names, unless they are too many for that."""
    outlined = set()
    for name in sorted(schema.shapes.keys() - {schema.boxes}) + [schema.boxes or ""] * is_crowded:
        kind = load_type(schema.shapes[name])
        for number, entry in enumerate(
            (fields.get(name) or [])[: _MOST_MASKS if kind.is_raster else _MOST_SHAPES]
        ):
            if entry and not (name == schema.boxes and number in outlined):
                kind.draw(
                    entry, _Canvas(photo, scale, 1 + number % (len(_TINTS) - 1), 1 if is_crowded else 2)
                )
                outlined.update([number] * (kind.has_area or kind.is_raster))


class _Canvas:
    def __init__(self, photo: Image.Image, scale: float, number: int, width: int) -> None:
        self._photo, self._scale, self._number, self._width = photo, scale, number, width
        self._pen, self._colour = ImageDraw.Draw(photo), tuple(_TINTS[number].tolist())

    def line(self, points: Sequence[float]) -> None:
        self._pen.line([value * self._scale for value in points], self._colour, self._width)

    def dot(self, x: float, y: float) -> None:
        self._pen.circle((x * self._scale, y * self._scale), 2.5, self._colour, "white")

    def fill(self, mask: Array) -> None:
        draw_label_map(self._photo, mask * np.int32(self._number))
