"""Take a source image's boxes and masks to where its pixels went."""

import functools
import math
from typing import Any

import numpy as np

from packline.core.errors import Reason, Rejected
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import AT_SIZE, FRAME, Fields, Frame, Schema
from packline.imaging import keypoints, masks
from packline.imaging.geometry import Placement, Size, compute_placements, orient_size
from packline.imaging.masks import Matrix


def transform_annotations(
    fields: Fields, schema: Schema, original: Size, orientation: int, settings: PixelSettings
) -> list[Fields]:
    """The fields for each size. `original` is as the index has it, and `orientation` is the file's tag."""
    if schema.boxes_in(fields) is None:
        return [fields] * max(1, len(settings.sizes))
    in_file = orient_size(original, orientation if settings.orientation == "apply" else 1)
    ways = _ways(tuple(fields.get(FRAME, ())), in_file, orientation, settings)
    rest = {name: value for name, value in fields.items() if name != FRAME}
    try:
        return [rest | _objects(rest, schema, *way) for way in ways]
    except (ValueError, TypeError, OverflowError) as error:
        raise Rejected(Reason.MALFORMED, f"it has a segmentation that cannot be read: {error}") from None


@functools.lru_cache(maxsize=4096)
def _ways(
    given: tuple[Any, ...], in_file: Size, orientation: int, settings: PixelSettings
) -> list[tuple[tuple[float, float], Matrix, Placement]]:
    """For each size: the frame of the boxes, and the way from there into the stored picture."""
    frame, to_file = _frame(Frame(*given), in_file, orientation)
    placements = compute_placements(in_file, 1 if settings.codec == "copy" else orientation, settings)
    return [(frame, _to_stored(placement) @ to_file, placement) for placement in placements]


def merge_sizes(each: list[Fields], schema: Schema, settings: PixelSettings) -> Fields:
    """One record's fields, from those for each of its sizes."""
    if len(each) == 1 or schema.boxes not in each[-1]:
        return each[-1]
    others = {
        str(size): {name: fields[name] for name in schema.per_object if name in fields}
        for size, fields in zip(settings.sizes, each[:-1], strict=False)
    }
    return {**each[-1], AT_SIZE: others}


def _turn(orientation: int) -> Matrix:
    """What an EXIF orientation does to the unit square."""
    swap = np.eye(3)[[1, 0, 2] if orientation > 4 else [0, 1, 2]]
    across, down = orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)
    return np.array([[1 - 2 * across, 0, across], [0, 1 - 2 * down, down], [0, 0, 1]], np.float64) @ swap


def _frame(given: Frame, in_file: Size, orientation: int) -> tuple[tuple[float, float], Matrix]:
    """The size that the boxes were drawn on, and the way from there to the unit square of the file's pixels."""
    width, height, is_upright, is_normalized = given
    if is_normalized:
        return (1, 1), np.linalg.inv(_turn(orientation if is_upright else 1)).astype(float)
    for turn in (orientation, 1) if is_upright else (1, orientation):
        seen = orient_size(in_file, turn)
        frame = (width, height) if width and height else seen
        # A smaller or larger copy of the annotated image will do.
        if abs(math.log(frame[0] / frame[1] * seen[1] / seen[0])) <= 2 / min(*frame, *seen):
            return frame, np.linalg.inv(_turn(turn)) @ np.diag([1 / frame[0], 1 / frame[1], 1])
    raise Rejected(
        Reason.MALFORMED, f"it is {in_file[0]}x{in_file[1]}, and its boxes are for {width:g}x{height:g}"
    )


def _to_stored(placement: Placement) -> Matrix:
    (width, height), (left, top) = placement.scaled, placement.offset
    return np.array([[width, 0, left], [0, height, top], [0, 0, 1]], np.float64) @ _turn(
        placement.orientation
    )


def _span(one: float, other: float, low: int, high: int) -> tuple[float, float]:
    """Its start and its length within the bounds, to two decimals."""
    one, other = (one, other) if one <= other else (other, one)
    start = round(100 * (low if one < low else high if one > high else one))
    stop = round(100 * (low if other < low else high if other > high else other))
    return start / 100, (stop - start) / 100


def _objects(
    fields: Fields, schema: Schema, frame: tuple[float, float], matrix: Matrix, placement: Placement
) -> Fields:
    """Boxes are cut at the picture's edge, and an object that is wholly outside it is left out."""
    # For the few boxes of one image, plain arithmetic is several times as quick as NumPy.
    (xx, xy, dx), (yx, yy, dy), _ = matrix.tolist()
    left, top, right, bottom = placement.visible_box
    kept, boxes = [], []
    for at, (x, y, width, height) in enumerate(fields[schema.boxes or ""]):
        far_x, far_y = x + width, y + height
        new_x, across = _span(x * xx + y * xy + dx, far_x * xx + far_y * xy + dx, left, right)
        new_y, down = _span(x * yx + y * yy + dy, far_x * yx + far_y * yy + dy, top, bottom)
        if across and down:
            kept.append(at)
            boxes.append([new_x, new_y, across, down])
    objects = schema.kept_objects(fields, kept) | {str(schema.boxes): boxes}
    if schema.masks in objects:
        drawn = (masks.moved(shape, frame, matrix, placement.size) for shape in objects[schema.masks])
        objects[schema.masks] = list(map(masks.encode_rle, drawn))
    if schema.keypoints in objects:
        objects[schema.keypoints] = [
            keypoints.placed(points, matrix, placement.visible_box) for points in objects[schema.keypoints]
        ]
        if np.linalg.det(matrix) < 0:
            objects[schema.keypoints] = schema.mirrored(objects)
    return objects
