"""A label file: a row for each object, with its class and then a box, a polygon, or a box and keypoints."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.schema import Frame
from packline.sources.builder import LabelledObject
from packline.sources.layouts.yolo.description import MOST_CLASSES, Description

FRAME = Frame(1, 1, upright=True, normalized=True)
_BOX = 5
# How far a box's edges may be from those of the points after it, as a share of its size.
_SAME_BOX, _NEAR_BOX = 0.08, 0.3


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if cells := line.split():
            yield number, cells


def count_shapes(text: str) -> Counter[str]:
    """Count the rows that are not upright boxes: rectangles, other shapes with four corners, and the rest."""
    shapes = Counter[str]()
    for _, cells in _rows(text):
        if len(cells) == 9:
            with suppress(ValueError):
                a, b, c, d = (
                    complex(float(x), float(y)) for x, y in zip(cells[1::2], cells[2::2], strict=True)
                )
                # Shares of the picture's size make a parallelogram of a rectangle.
                shapes["rectangle" if abs(a + c - b - d) <= 0.15 * abs(a - c) else "four corners"] += 1
        elif len(cells) > _BOX + 1:
            shapes["polygon"] += 1
    return shapes


def looks_like_rows(text: str) -> bool:
    try:
        return bool(read_rows(text, "", Description()))
    except Rejected:
        return all(
            len(cells) >= _BOX and cells[0].isdecimal() and "." in cells[1][:2] for _, cells in _rows(text)
        )


def read_rows(text: str, path: str, description: Description) -> list[LabelledObject]:
    """Raises Rejected for a bad row, since training would take its object for background."""
    objects = []
    for number, cells in _rows(text):
        where = f"line {number} of {path}"
        try:
            label, box, rest = _read_row(cells, description)
        except ValueError as fault:
            raise Rejected(Reason.MALFORMED, f"{where} {fault}") from None
        values: dict[str, Any] = {"polygons": [rest], "rotated_boxes": rest} if rest else {}
        if description.points:
            values = {"keypoints": _parse_keypoints(rest, description.points[1])}
        objects.append(
            LabelledObject(
                label, description.names[label] if description.names else str(label), box, where, values
            )
        )
    return objects


def _read_row(cells: list[str], description: Description) -> tuple[int, list[float], list[float]]:
    """The class, the box, and the numbers of its polygon or its keypoints."""
    try:
        label, *numbers = map(float, cells)
    except ValueError:
        raise ValueError("is not all numbers, with spaces between and points for decimals") from None
    if not label.is_integer() or int(label) not in (description.names or range(MOST_CLASSES)):
        raise ValueError(f"has the class {cells[0][:20]}, which the dataset does not name")
    if numbers and (min(numbers) < -1 or max(numbers) > 2 or math.isnan(sum(numbers))):
        raise ValueError("has numbers far outside 0 to 1: they should be shares of the picture's size")
    if description.points and len(numbers) != (wanted := 4 + description.points[0] * description.points[1]):
        raise ValueError(f"has {len(cells)} numbers, and kpt_shape asks for {wanted + 1}")
    if description.points or len(numbers) == 4:
        x, y, width, height = numbers[:4]
        if min(width, height) < 0:
            raise ValueError("has a box of negative size")
        return int(label), [x - width / 2, y - height / 2, width, height], numbers[4:]
    if len(numbers) < 6 or len(numbers) % 2:
        raise ValueError(
            f"has {len(cells)} numbers, which make no box or polygon: keypoints need kpt_shape in the YAML"
        )
    polygon = _read_polygon(numbers)
    return int(label), _enclose(polygon), polygon


def _enclose(points: list[float]) -> list[float]:
    left, top = min(points[::2]), min(points[1::2])
    return [left, top, max(points[::2]) - left, max(points[1::2]) - top]


def _read_polygon(numbers: list[float]) -> list[float]:
    """Some tools write an object's box before its outline."""
    if len(numbers) < 10:
        return numbers
    (x, y, width, height), (left, top, across, down) = numbers[:4], _enclose(numbers[4:])
    sides = ((x - width / 2 - left, width), (x + width / 2 - left - across, width))
    ends = ((y - height / 2 - top, height), (y + height / 2 - top - down, height))
    error = max(abs(gap) / max(edge, 0.01) for gap, edge in (*sides, *ends))
    if error <= _SAME_BOX:
        return numbers[4:]
    points = [complex(*point) for point in zip(numbers[::2], numbers[1::2], strict=True)]
    first, second, *others = (abs(one - other) for one, other in itertools.pairwise(points))
    if max(numbers) > 1.5 or (error <= _NEAR_BOX and min(first, second) > max(others)):
        raise ValueError("is a box and other points, and no polygon: keypoints need kpt_shape in the YAML")
    return numbers


def _parse_keypoints(numbers: list[float], each: int) -> list[float]:
    if each == 3:
        return numbers
    pairs = zip(numbers[::2], numbers[1::2], strict=True)
    return [value for x, y in pairs for value in (x, y, 2 if min(x, y) >= 0 and (x or y) else 0)]
