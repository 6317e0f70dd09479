"""Masks, stored as COCO's uncompressed RLE. An object whose mask can be made from its outline stores None."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from packline.annotations.base import AnnotationType, Canvas, View
from packline.annotations.geometry import Array
from packline.annotations.rasterize import fill_polygons
from packline.annotations.rle import decode_rle, encode_rle, is_rle


class Masks(AnnotationType):
    empty = None
    column = ["runs"]
    is_raster = True

    def transform(self, entry: Any, matrix: Array, view: View) -> Any:
        """A source may give RLE of any size, or polygons to fill."""
        if not is_rle(entry):
            paths = (np.array(path, np.float64).reshape(-1, 2) for path in entry)
            return encode_rle(
                fill_polygons((one @ matrix[:2, :2].T + matrix[:2, 2] for one in paths), view.size)
            )
        mask = decode_rle(entry)
        back = np.diag([mask.shape[1] / view.frame[0], mask.shape[0] / view.frame[1], 1]) @ np.linalg.inv(
            matrix
        )
        moved = Image.fromarray(mask).transform(view.size, Image.Transform.AFFINE, back[:2].ravel().tolist())
        return encode_rle(np.asarray(moved))

    def to_points(self, entry: Any) -> Array:
        """Return two corners of the box around its pixels, or no point if it is empty."""
        mask = decode_rle(entry) if is_rle(entry) else entry
        columns, rows = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
        return np.array([[columns[0], rows[0]], [columns[-1] + 1, rows[-1] + 1]] if len(rows) else [])

    def collate(self, entries: Sequence[Any]) -> Any:
        return entries or np.zeros((0, 0, 0), np.uint8)

    def draw(self, entry: Any, canvas: Canvas) -> None:
        if is_rle(entry):
            canvas.fill(decode_rle(entry))


TYPE = Masks()
