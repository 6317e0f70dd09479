"""Move a record's objects as a whole: every field of every annotation type, and the lists that run beside them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from packline.annotations import load_type
from packline.annotations.base import AnnotationType, View
from packline.annotations.geometry import Array, clip_box, corners
from packline.annotations.rasterize import fill_polygons
from packline.annotations.rle import decode_rle, is_rle
from packline.core.schema import Fields, FieldType, Schema

# A box that loses no more than this, in pixels, is still whole.
TOLERANCE = 0.5


class MovedObject(NamedTuple):
    number: int
    box: list[float]
    # False if it was cut or rotated, so that its box may no longer fit it.
    is_whole: bool
    # By field, for each annotation that it had.
    entries: dict[str, Any]


def list_shapes(fields: Fields, schema: Schema) -> dict[str, AnnotationType]:
    """Return the type of each field of the objects that has a geometry, besides their own boxes."""
    names = (name for name in schema.shapes if name != schema.boxes and fields.get(name) is not None)
    shapes = {name: load_type(schema.shapes[name]) for name in names if name in schema.per_object}
    for name in shapes:
        if len(fields[name]) != len(fields[schema.boxes or ""]):
            raise ValueError(f"{name} should have one entry for each box")
    return shapes


def list_regions(fields: Fields, schema: Schema) -> list[str]:
    return [name for name, kind in schema.shapes.items() if kind == FieldType.REGIONS and fields.get(name)]


def is_given(entry: Any) -> bool:
    return bool(entry.any() if isinstance(entry, np.ndarray) else entry)


def transform_objects(fields: Fields, schema: Schema, matrix: Array, view: View) -> Fields:
    """Apply a matrix that scales, shifts, mirrors, or rotates by right angles. Returns the fields that change."""
    # For the few boxes of one image, plain arithmetic is several times as quick as NumPy.
    (xx, xy, dx), (yx, yy, dy), _ = matrix.tolist()
    boxes, moved = fields[schema.boxes or ""], []
    is_mirrored = xx * yy < xy * yx
    views = [
        view._replace(flip=schema.flip_of(fields, at)) if is_mirrored else view for at in range(len(boxes))
    ]
    shapes = {
        name: kind.transform_all(fields[name], matrix, views)
        for name, kind in list_shapes(fields, schema).items()
    }
    for at, (x, y, width, height) in enumerate(boxes):
        far_x, far_y = x + width, y + height
        x1, x2 = x * xx + y * xy + dx, far_x * xx + far_y * xy + dx
        y1, y2 = x * yx + y * yy + dy, far_x * yx + far_y * yy + dy
        box = clip_box(x1, y1, x2, y2, view.edges)
        entries = {name: own[at] for name, own in shapes.items() if fields[name][at]}
        moved.append(
            MovedObject(at, box, max(abs(x2 - x1) - box[2], abs(y2 - y1) - box[3]) <= TOLERANCE, entries)
        )
    changed, regions = rebuild_objects(fields, schema, moved, view), load_type(FieldType.REGIONS)
    for name in list_regions(fields, schema):
        changed[name] = [one for box in fields[name] if box and (one := regions.transform(box, matrix, view))]
    return changed


def rebuild_objects(fields: Fields, schema: Schema, objects: Iterable[MovedObject], view: View) -> Fields:
    """Return each list of the objects that can still be seen."""
    shapes, kept = list_shapes(fields, schema), []
    for one in objects:
        has_area = one.box[2] > 0 and one.box[3] > 0
        outlines = [name for name in one.entries if shapes[name].is_outline]
        if outlines and not (one.is_whole and has_area):
            # Vertices are more exact than the pixels that were made from them.
            outlines = [name for name in outlines if not shapes[name].is_raster] or outlines
            seen = [
                shapes[name].to_points(one.entries[name]) for name in outlines if is_given(one.entries[name])
            ]
            if len(points := np.concatenate([np.empty((0, 2)), *filter(len, seen)])):
                (left, top), (right, bottom) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
                kept.append(one._replace(box=clip_box(left, top, right, bottom, view.edges)))
        elif has_area:
            kept.append(one)
    return (
        schema.select_objects(fields, [one.number for one in kept])
        | {name: [one.entries.get(name, kind.empty) for one in kept] for name, kind in shapes.items()}
        | {str(schema.boxes): [one.box for one in kept]}
    )


def list_polygons(fields: Fields, schema: Schema, at: int) -> list[list[float]]:
    """Return an object's outlines, from the first field that gives it any."""
    given = (
        kind.to_polygons(fields[name][at])
        for name, kind in list_shapes(fields, schema).items()
        if fields[name][at]
    )
    return next(filter(None, given), [])


def make_masks(fields: Fields, schema: Schema, size: tuple[int, int]) -> Iterator[Array]:
    """Yield each object's mask: its stored one, or else its outline, or else its box."""
    stored = fields.get(schema.masks or "")
    for at, box in enumerate(fields[schema.boxes or ""]):
        if stored and stored[at]:
            yield decode_rle(stored[at])
        else:
            polygons = list_polygons(fields, schema, at) or [corners(*box)]
            yield fill_polygons((np.reshape(polygon, (-1, 2)) for polygon in polygons), size)


def add_mask_array(record: Fields, schema: Schema) -> Fields:
    """Give a record that has an image its masks, as one N x H x W array of zeros and ones."""
    stored, boxes = record.get(schema.masks or "") or [], schema.boxes_in(record)
    if not schema.masks or boxes is None or "image" not in record:
        return record
    if not all(map(is_rle, filter(None, stored))):  # a transform or another tool has made them
        return record
    height, width = record["image"].shape[:2]
    masks = np.zeros((len(boxes), height, width), np.uint8)
    for at, mask in enumerate(make_masks(record, schema, (width, height))):
        masks[at] = mask
    return record | {schema.masks: masks}
