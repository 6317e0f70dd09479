"""Draw label maps and annotations into a thumbnail's pixels, so that they add nothing to the page's size."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from packline.annotations import load_type
from packline.annotations.geometry import Array
from packline.core.schema import Fields, Schema

_TINTS = np.random.default_rng(5).integers(40, 256, (251, 3), np.uint8)


def draw_label_map(photo: Image.Image, values: Array) -> None:
    """Tint the photo wherever the value is not 0."""
    numbers = values.astype(np.int32)
    if numbers.ndim == 3:
        numbers = numbers @ np.array([1, 7, 49, 0], np.int32)[: numbers.shape[2]]
    seen = np.asarray(Image.fromarray(numbers).resize(photo.size, Image.Resampling.NEAREST))
    photo.paste(
        Image.fromarray(_TINTS[seen % len(_TINTS)]), mask=Image.fromarray(np.uint8(140) * (seen != 0))
    )


def draw_annotations(photo: Image.Image, scale: float, fields: Fields, schema: Schema, most: int) -> None:
    """Draw all but the objects' own boxes, which the page draws with their names."""
    for name in (name for name in schema.shapes if name != schema.boxes):
        for number, entry in enumerate((fields.get(name) or [])[:most], 1):
            if entry:
                load_type(schema.shapes[name]).draw(entry, _Canvas(photo, scale, number))


class _Canvas:
    def __init__(self, photo: Image.Image, scale: float, number: int) -> None:
        self._photo, self._scale, self._number = photo, scale, number
        self._pen, self._colour = ImageDraw.Draw(photo), tuple(_TINTS[number].tolist())

    def line(self, points: Sequence[float]) -> None:
        self._pen.line([value * self._scale for value in points], self._colour, 2)

    def dot(self, x: float, y: float) -> None:
        self._pen.circle((x * self._scale, y * self._scale), 2.5, self._colour, "white")

    def fill(self, mask: Array) -> None:
        draw_label_map(self._photo, mask * np.int32(self._number))
