"""Polygons: for each object a list of outlines, each `[x1, y1, x2, y2, ...]`."""

from typing import Any

from packline.annotations.base import AnnotationType, View
from packline.annotations.geometry import Array, clip_paths


class Polygons(AnnotationType):
    has_area = True

    def from_points(self, entry: Any, points: Array, view: View) -> Any:
        return clip_paths(entry, points, view.edges, closed=True)

    def to_polygons(self, entry: Any) -> list[list[float]]:
        return list(entry)


TYPE = Polygons()
