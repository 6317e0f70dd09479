"""Take a source image's boxes and masks to where its pixels went."""

import math

import numpy as np

from packline.core.errors import Reason, Rejected
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import AT_SIZE, FRAME, Fields, Frame, Schema
from packline.imaging import keypoints, masks
from packline.imaging.geometry import Placement, Size, place, turned
from packline.imaging.masks import Matrix


def placed(
    fields: Fields, schema: Schema, original: Size, orientation: int, settings: PixelSettings
) -> list[Fields]:
    """The fields for each size. `original` is as the index has it, and `orientation` is the file's tag."""
    if schema.boxes_in(fields) is None:
        return [fields] * max(1, len(settings.sizes))
    in_file = turned(original, orientation if settings.orientation == "apply" else 1)
    frame, to_file = _frame(Frame(*fields.get(FRAME, ())), in_file, orientation)
    rest = {name: value for name, value in fields.items() if name != FRAME}
    try:
        return [
            rest | _objects(rest, schema, frame, _to_stored(placement) @ to_file, placement)
            for placement in place(in_file, 1 if settings.codec == "copy" else orientation, settings)
        ]
    except (ValueError, TypeError, OverflowError) as error:
        raise Rejected(Reason.MALFORMED, f"it has a segmentation that cannot be read: {error}") from None


def joined(each: list[Fields], schema: Schema, settings: PixelSettings) -> Fields:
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
        seen = turned(in_file, turn)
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


def _objects(
    fields: Fields, schema: Schema, frame: tuple[float, float], matrix: Matrix, placement: Placement
) -> Fields:
    """Boxes are cut at the picture's edge, and an object that is wholly outside it is left out."""
    given = np.array(schema.boxes_in(fields), np.float64).reshape(-1, 4)
    corners = np.stack([given[:, :2], given[:, :2] + given[:, 2:]]) @ matrix[:2, :2].T + matrix[:2, 2]
    corners = corners.clip(placement.visible_box[:2], placement.visible_box[2:]).round(2)
    boxes = np.hstack([corners.min(axis=0), np.ptp(corners, axis=0).round(2)])
    kept = np.flatnonzero(boxes[:, 2:].all(axis=1)).tolist()
    objects = schema.kept_objects(fields, kept) | {str(schema.boxes): boxes[kept].tolist()}
    if schema.masks in objects:
        drawn = (masks.moved(shape, frame, matrix, placement.size) for shape in objects[schema.masks])
        objects[schema.masks] = list(map(masks.to_runs, drawn))
    if schema.keypoints in objects:
        objects[schema.keypoints] = [
            keypoints.placed(points, matrix, placement.visible_box) for points in objects[schema.keypoints]
        ]
        if np.linalg.det(matrix) < 0:
            objects[schema.keypoints] = schema.mirrored(objects)
    return objects
