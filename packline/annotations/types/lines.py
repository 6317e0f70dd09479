"""Lines, such as lanes: for each object a list of open polylines, each `[x1, y1, x2, y2, ...]`."""

from typing import Any

from packline.annotations.base import AnnotationType, Canvas, View
from packline.annotations.geometry import Array, clip_paths


class Lines(AnnotationType):
    def from_points(self, entry: Any, points: Array, view: View) -> Any:
        return clip_paths(entry, points, view.edges, closed=False)

    def draw(self, entry: Any, canvas: Canvas) -> None:
        for line in entry:
            canvas.line(line)


TYPE = Lines()
