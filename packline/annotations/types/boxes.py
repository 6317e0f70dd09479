"""Upright boxes: `[x, y, width, height]`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from packline.annotations.base import AnnotationType, Canvas, View
from packline.annotations.geometry import Array, clip_box, corners


class Boxes(AnnotationType):
    empty = None
    column = [["float64"]]
    is_outline = False

    def to_points(self, entry: Any) -> Array:
        return np.array(corners(*entry), np.float64).reshape(4, 2)

    def from_points(self, entry: Any, points: Array, view: View) -> Any:
        if not len(found := points[~np.isnan(points[:, 0])]):
            return None
        (left, top), (right, bottom) = found.min(axis=0).tolist(), found.max(axis=0).tolist()
        box = clip_box(left, top, right, bottom, view.edges)
        return box if box[2] and box[3] else None

    def collate(self, entries: Sequence[Any]) -> Any:
        return np.array([entry or [0] * 4 for entry in entries], np.float32).reshape(-1, 4)

    def draw(self, entry: Any, canvas: Canvas) -> None:
        canvas.line([*corners(*entry), *entry[:2]])


TYPE = Boxes()
