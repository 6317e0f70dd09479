"""The interface of an annotation type. An entry is one object's value in a field of that type."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from packline.annotations.geometry import Array, Edges


class View(NamedTuple):
    """The picture that an entry is moved into."""

    size: tuple[int, int]
    # The part of it that is not padding.
    edges: Edges
    # The size of the picture that the entry was drawn on.
    frame: tuple[float, float]
    # If the object is mirrored: the number of the keypoint that each one changes places with, or none if unknown.
    flip: Sequence[int] | None = None


class Canvas(Protocol):
    """A picture to draw on, in the stored image's coordinates."""

    # The object's skeleton: paths through its keypoints, by their numbers.
    edges: Sequence[Sequence[int]]

    def line(self, points: Sequence[float]) -> None: ...

    def dot(self, x: float, y: float) -> None: ...

    def fill(self, mask: Array) -> None: ...


class AnnotationType:
    """A type says which points an entry has, and how to make an entry of them once they have moved.

    Resizes, EXIF orientations, albumentations and torchvision all move entries through those two methods.
    The defaults are for an entry that is a list of paths, each `[x1, y1, x2, y2, ...]`.
    """

    # The entry of an object that has no such annotation.
    empty: ClassVar[Any] = []
    # The type of a Parquet column of entries. A list stands for a list of its one item.
    column: ClassVar[Any] = [[["float64"]]]
    # Whether it traces the object. If so, the box is fitted to it after a crop or a rotation.
    is_outline: ClassVar[bool] = True
    # Whether it encloses the object, so that a mask can be made from it.
    has_area: ClassVar[bool] = False
    # Whether entries are pixels. Augmenters then get them as masks, and not as points.
    is_raster: ClassVar[bool] = False

    def to_points(self, entry: Any) -> Array:
        """Return an N x 2 array. Raises ValueError or TypeError if the entry is malformed."""
        return np.concatenate([np.array(path, np.float64).reshape(-1, 2) for path in entry])

    def from_points(self, entry: Any, points: Array, view: View) -> Any:
        """Rebuild the entry from its moved points, cut at the view's edges. A point that was lost is NaN."""
        raise NotImplementedError

    def transform(self, entry: Any, matrix: Array, view: View) -> Any:
        return self.from_points(entry, self.to_points(entry) @ matrix[:2, :2].T + matrix[:2, 2], view)

    def transform_all(self, entries: Sequence[Any], matrix: Array, views: Sequence[View]) -> list[Any]:
        """Move the entries of one picture's objects, each with its view. An object that has none gets None."""
        return [
            self.transform(one, matrix, view) if one else None
            for one, view in zip(entries, views, strict=True)
        ]

    def to_polygons(self, entry: Any) -> list[list[float]]:
        """Return the area that the entry encloses, if the type has one."""
        return []

    def collate(self, entries: Sequence[Any]) -> Any:
        """Convert one record's entries for a batch."""
        return [[np.array(path, np.float32).reshape(-1, 2) for path in entry or ()] for entry in entries]

    def draw(self, entry: Any, canvas: Canvas) -> None:
        for polygon in self.to_polygons(entry):
            canvas.line([*polygon, *polygon[:2]])
