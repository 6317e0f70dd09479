"""A label file: a row for each object, with its class and then a box, a polygon, or a box and keypoints."""

import math
from collections.abc import Iterator

from packline.core.errors import Reason, Rejected
from packline.core.items import ItemWarning
from packline.core.schema import Fields, Frame
from packline.imaging.geometry import corners
from packline.sources.objects import doubt_of, object_fields
from packline.sources.yolo.description import MOST_CLASSES, Description

FRAME = Frame(1, 1, upright=True, normalized=True)
_BOX = 5


def _rows(text: str) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(text.split("\n"), 1):
        if cells := line.split():
            yield number, cells


def has_polygons(text: str) -> bool:
    return any(len(cells) > _BOX + 1 for _, cells in _rows(text))


def looks_like_rows(text: str) -> bool:
    try:
        return bool(read_rows(text, "", Description(), masks=True)[0]["boxes"])
    except Rejected:
        return all(
            len(cells) >= _BOX and cells[0].isdecimal() and "." in cells[1][:2] for _, cells in _rows(text)
        )


def read_rows(text: str, path: str, dataset: Description, *, masks: bool) -> tuple[Fields, list[ItemWarning]]:
    """Raises Rejected for a bad row, since training would take its object for background."""
    boxes, labels, shapes, keypoints, doubts = [], [], [], [], []
    for number, cells in _rows(text):
        where = f"line {number} of {path}"
        try:
            label, box, rest = _read_row(cells, dataset)
        except ValueError as fault:
            raise Rejected(Reason.MALFORMED, f"{where} {fault}") from None
        if doubt := doubt_of(box, FRAME, where):
            doubts.append(doubt)
        boxes.append(box)
        labels.append(label)
        if dataset.points:
            keypoints.append(_points(rest, dataset.points[1]))
        if masks:
            shapes.append([rest if rest and not dataset.points else corners(*box)])
    names = [dataset.names[label] if dataset.names else str(label) for label in labels]
    more = ({"masks": shapes} if masks else {}) | ({"keypoints": keypoints} if dataset.points else {})
    return object_fields(boxes, labels, names, **more), doubts


def _read_row(cells: list[str], dataset: Description) -> tuple[int, list[float], list[float]]:
    """The class, the box, and the numbers of its polygon or its keypoints."""
    try:
        label, *numbers = map(float, cells)
    except ValueError:
        raise ValueError("is not all numbers, with spaces between and points for decimals") from None
    if not label.is_integer() or int(label) not in (dataset.names or range(MOST_CLASSES)):
        raise ValueError(f"has the class {cells[0][:20]}, which the dataset does not name")
    if numbers and (min(numbers) < -1 or max(numbers) > 2 or math.isnan(sum(numbers))):
        raise ValueError("has numbers far outside 0 to 1: they should be shares of the picture's size")
    if dataset.points and len(numbers) != (wanted := 4 + dataset.points[0] * dataset.points[1]):
        raise ValueError(f"has {len(cells)} numbers, and kpt_shape asks for {wanted + 1}")
    if dataset.points or len(numbers) == 4:
        x, y, width, height = numbers[:4]
        if min(width, height) < 0:
            raise ValueError("has a box of negative size")
        return int(label), [x - width / 2, y - height / 2, width, height], numbers[4:]
    if len(numbers) < 6 or len(numbers) % 2:
        raise ValueError(
            f"has {len(cells)} numbers, which make no box or polygon: keypoints need kpt_shape in the YAML"
        )
    left, top = min(numbers[::2]), min(numbers[1::2])
    return int(label), [left, top, max(numbers[::2]) - left, max(numbers[1::2]) - top], numbers


def _points(numbers: list[float], each: int) -> list[float]:
    if each == 3:
        return numbers
    pairs = zip(numbers[::2], numbers[1::2], strict=True)
    return [value for x, y in pairs for value in (x, y, 2 if min(x, y) >= 0 and (x or y) else 0)]
