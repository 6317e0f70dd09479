"""Rotated boxes: an object's four corners in order, as `[x1, y1, ..., x4, y4]`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from packline.annotations.base import AnnotationType, View
from packline.annotations.geometry import Array, clip_paths


class RotatedBoxes(AnnotationType):
    empty = None
    column = [["float64"]]
    has_area = True

    def to_points(self, entry: Any) -> Array:
        return np.array(entry, np.float64).reshape(4, 2)

    def from_points(self, entry: Any, points: Array, view: View) -> Any:
        """A box that is cut keeps its angle, and shrinks along its own sides to the part that is left."""
        if np.isnan(points).any() or not (left := clip_paths([entry], points, view.edges, closed=True)):
            return None
        sides = points[[1, 3]] - points[0]
        shares = np.linalg.lstsq(sides.T, (np.reshape(left[0], (-1, 2)) - points[0]).T)[0].T
        (u1, v1), (u2, v2) = shares.min(axis=0).clip(0, 1), shares.max(axis=0).clip(0, 1)
        if left[0] != points.round(2).ravel().tolist() and min(u2 - u1, v2 - v1) < 0.99:
            points = points[0] + np.array([[u1, v1], [u2, v1], [u2, v2], [u1, v2]]) @ sides
        return points.round(2).ravel().tolist()

    def to_polygons(self, entry: Any) -> list[list[float]]:
        return [entry]

    def collate(self, entries: Sequence[Any]) -> Any:
        return np.array([entry or [0] * 8 for entry in entries], np.float32).reshape(-1, 4, 2)


TYPE = RotatedBoxes()
