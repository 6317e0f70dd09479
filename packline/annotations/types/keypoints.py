"""Keypoints, as COCO lists them: x, y and visibility for each. A point that is not there is 0, 0, 0."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from packline.annotations.base import AnnotationType, Canvas, View
from packline.annotations.geometry import Array
from packline.core.errors import UsageError


class Keypoints(AnnotationType):
    column = [["float64"]]
    is_outline = False

    def to_points(self, entry: Any) -> Array:
        return np.array(entry, np.float64).reshape(-1, 3)[:, :2]

    def from_points(self, entry: Any, points: Array, view: View) -> Any:
        points = points.round(2)
        inside: Any = ((points >= view.edges[:2]) & (points <= view.edges[2:])).all(axis=1)
        # A visibility between 0 and 1 is a model's confidence that the point can be seen.
        rows = [
            (x, y, 2 if 0 < state < 1 else int(state)) if is_inside and state > 0 else (0.0, 0.0, 0)
            for (x, y), state, is_inside in zip(points.tolist(), entry[2::3], inside, strict=True)
        ]
        order = view.flip if view.flip and len(view.flip) == len(rows) else range(len(rows))
        if view.flip is not None and order is not view.flip and len(rows) > 1 and any(entry[2::3]):
            raise UsageError(
                "Keypoints are mirrored, and nothing says which are left and right. Pack with source.flip_idx set to "
                f"the point that each of the {len(rows)} becomes, such as {list(range(len(rows)))} if none has a side."
            )
        return [value for at in order for value in rows[at]]

    def collate(self, entries: Sequence[Any]) -> Any:
        longest = max(map(len, entries), default=0)
        padded = [entry + [0] * (longest - len(entry)) for entry in entries]
        return np.array(padded, np.float32).reshape(len(entries), longest // 3, 3)

    def draw(self, entry: Any, canvas: Canvas) -> None:
        points = {at // 3: entry[at : at + 2] for at in range(0, len(entry) - 2, 3) if entry[at + 2]}
        for one, other in (pair for path in canvas.edges for pair in itertools.pairwise(path)):
            if one in points and other in points:
                canvas.line([*points[one], *points[other]])
        for x, y in points.values():
            canvas.dot(x, y)


TYPE = Keypoints()
