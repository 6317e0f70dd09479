"""Find the matrix that takes a source image's annotations to where its pixels went."""

import functools
import math

import numpy as np

from packline.annotations.base import View
from packline.annotations.geometry import Array
from packline.annotations.objects import transform_objects
from packline.core.errors import Reason, Rejected, UnknownOrientation, UsageError
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import AT_SIZE, FRAME, Fields, Frame, Schema
from packline.imaging.geometry import Placement, Size, compute_placements, orient_size


def transform_annotations(
    fields: Fields, schema: Schema, original: Size, orientation: int, settings: PixelSettings
) -> list[Fields]:
    """Return the fields for each size. `original` is the size in the index, and `orientation` is the file's tag."""
    if schema.boxes_in(fields) is None:
        return [fields] * max(1, len(settings.sizes))
    in_file = orient_size(original, orientation if settings.orientation == "apply" else 1)
    frame = Frame(*fields.get(FRAME, ()))
    if not any(fields.get(name) for name in schema.shapes):  # so there is nothing to put in the wrong place
        frame = frame._replace(upright=bool(frame.upright))
    moves = _compute_moves(frame, in_file, orientation, settings)
    rest = {name: value for name, value in fields.items() if name != FRAME}
    try:
        return [rest | transform_objects(rest, schema, matrix, view) for matrix, view in moves]
    except UsageError:
        raise
    except (ValueError, TypeError, OverflowError) as error:
        raise Rejected(Reason.MALFORMED, f"it has an annotation that cannot be read: {error}") from None


@functools.lru_cache(maxsize=4096)
def _compute_moves(
    given: Frame, in_file: Size, orientation: int, settings: PixelSettings
) -> list[tuple[Array, View]]:
    """For each size, return the matrix from the annotations' coordinates into the stored picture."""
    frame, to_file = _find_frame(given, in_file, orientation)
    placements = compute_placements(in_file, 1 if settings.codec == "copy" else orientation, settings)
    return [(_to_stored(one) @ to_file, View(one.size, one.visible_box, frame)) for one in placements]


def merge_sizes(each: list[Fields], schema: Schema, settings: PixelSettings) -> Fields:
    """Combine the fields for each size into one record's."""
    if len(each) == 1 or schema.boxes not in each[-1]:
        return each[-1]
    others = {
        str(size): {name: fields[name] for name in (*schema.per_object, *schema.shapes) if name in fields}
        for size, fields in zip(settings.sizes, each[:-1], strict=False)
    }
    return {**each[-1], AT_SIZE: others}


def _orientation_matrix(orientation: int) -> Array:
    """What an EXIF orientation does to the unit square."""
    swap = np.eye(3)[[1, 0, 2] if orientation > 4 else [0, 1, 2]]
    across, down = orientation in (2, 3, 6, 7), orientation in (3, 4, 7, 8)
    return np.array([[1 - 2 * across, 0, across], [0, 1 - 2 * down, down], [0, 0, 1]], np.float64) @ swap


def _find_frame(given: Frame, in_file: Size, orientation: int) -> tuple[tuple[float, float], Array]:
    """Return the size that the boxes were drawn on, and the matrix from there to the file's unit square."""
    width, height = given[:2]
    turns = [orientation, 1] if given.upright else [1, orientation]
    if given.is_certain:
        turns = turns[:1]
        # Some tools note the file's size and show the upright picture, and some do the reverse.
        if not _fits((width, height), orient_size(in_file, turns[0])) and orientation > 4:
            width, height = height, width
    turns = [turn for turn in turns if given.normalized or _fits((width, height), orient_size(in_file, turn))]
    if not turns:
        detail = f"it is {in_file[0]}x{in_file[1]}, and its boxes are for {given.width:g}x{given.height:g}"
        raise Rejected(Reason.MALFORMED, detail)
    if given.upright is None and len(set(turns)) > 1:
        raise UnknownOrientation
    frame = (
        (1, 1)
        if given.normalized
        else (width, height)
        if width and height
        else orient_size(in_file, turns[0])
    )
    return frame, np.linalg.inv(_orientation_matrix(turns[0])) @ np.diag([1 / frame[0], 1 / frame[1], 1])


def _fits(frame: tuple[float, float], size: Size) -> bool:
    """A smaller or larger copy of the annotated image will do, and so will a frame of unknown size."""
    return not all(frame) or abs(math.log(frame[0] / frame[1] * size[1] / size[0])) <= 2 / min(*frame, *size)


def _to_stored(placement: Placement) -> Array:
    (width, height), (left, top) = placement.scaled, placement.offset
    return np.array([[width, 0, left], [0, height, top], [0, 0, 1]], np.float64) @ _orientation_matrix(
        placement.orientation
    )
