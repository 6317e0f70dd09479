"""Polygons: for each object a list of outlines, each `[x1, y1, x2, y2, ...]`."""

import bisect
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from packline.annotations.base import AnnotationType, View
from packline.annotations.geometry import Array, clip_paths, lie_within


class Polygons(AnnotationType):
    has_area = True

    def from_points(self, entry: Any, points: Array, view: View) -> Any:
        return clip_paths(entry, points, view.edges, closed=True)

    def transform_all(self, entries: Sequence[Any], matrix: Array, views: Sequence[View]) -> list[Any]:
        """Move all the points at once. Only the objects that reach past an edge are then taken one by one."""
        paths = [path for entry in entries for path in entry or ()]
        if not paths or any(len(path) % 2 or len(path) < 6 for path in paths):
            return super().transform_all(entries, matrix, views)
        points = np.fromiter(itertools.chain.from_iterable(paths), np.float64, sum(map(len, paths))).reshape(
            -1, 2
        )
        points = points @ matrix[:2, :2].T + matrix[:2, 2]
        outside = np.flatnonzero(~lie_within(rounded := points.round(2), views[0].edges)).tolist()
        values, moved, stop = rounded.ravel().tolist(), list[Any](), 0
        for entry, view in zip(entries, views, strict=True):
            ends = list(itertools.accumulate(map(len, entry or ()), initial=stop))
            start, stop = stop, ends[-1]
            if bisect.bisect_left(outside, start) < bisect.bisect_left(outside, stop):
                moved.append(self.from_points(entry, points[start // 2 : stop // 2], view))
            else:
                moved.append([values[first:last] for first, last in itertools.pairwise(ends)] or None)
        return moved

    def to_polygons(self, entry: Any) -> list[list[float]]:
        return list(entry)


TYPE = Polygons()
