"""Cut a picture's annotations to each of its tiles."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from packline.annotations.base import View
from packline.annotations.geometry import clip_paths, corners, signed_area
from packline.annotations.objects import list_polygons, transform_objects
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import FRAME, Fields, FieldType, Frame, Schema
from packline.core.tiles import Tile
from packline.imaging.annotations import transform_annotations
from packline.imaging.geometry import Size

# While a tile is cut, this field has each object's place in the picture's lists.
_NUMBER = "packline:number"


def cut_annotations(
    fields: Fields,
    schema: Schema,
    size: Size,
    orientation: int,
    settings: PixelSettings,
    tiles: Sequence[Tile],
    min_visible: float,
) -> list[Fields]:
    """Return each tile's fields, as a source would list them for a picture of its own."""
    if schema.boxes_in(fields) is None:
        return [fields] * len(tiles)
    unresized = dataclasses.replace(settings, mode="none", sizes=())
    (whole,) = transform_annotations(fields, schema, size, orientation, unresized)
    boxes = np.reshape(whole[schema.boxes or ""], (-1, 4))
    whole[_NUMBER] = list(range(len(boxes)))
    schema = Schema({**schema.types, _NUMBER: FieldType.OBJECT_VALUES}, schema.skeletons)
    each = []
    for x, y, width, height in tiles:
        touches = ((boxes[:, :2] < (x + width, y + height)) & (boxes[:, :2] + boxes[:, 2:] > (x, y))).all(
            axis=1
        )
        own = whole | schema.select_objects(whole, np.flatnonzero(touches).tolist())
        shift = np.array([[1, 0, -x], [0, 1, -y], [0, 0, 1]], np.float64)
        own |= transform_objects(own, schema, shift, View((width, height), (0, 0, width, height), size))
        each.append(own | {FRAME: Frame(width, height).as_json()})
    if min_visible:
        each = _drop_slivers(whole, each, schema, tiles, min_visible)
    return [{name: value for name, value in one.items() if name != _NUMBER} for one in each]


def _drop_slivers(
    whole: Fields, each: list[Fields], schema: Schema, tiles: Sequence[Tile], least: float
) -> list[Fields]:
    """The tile that shows the most of an object keeps it in any case, so that none is lost."""
    areas = [_measure_area(whole, schema, at, None) for at in whole[_NUMBER]]
    seen = [
        [_measure_area(fields, schema, at, tile[2:]) for at in range(len(fields[_NUMBER]))]
        for fields, tile in zip(each, tiles, strict=True)
    ]
    largest: dict[int, tuple[float, int]] = {}
    for place, (fields, own) in enumerate(zip(each, seen, strict=True)):
        for number, area in zip(fields[_NUMBER], own, strict=True):
            largest[number] = max(largest.get(number, (area, place)), (area, place))
    tile_area, trimmed = tiles[0][2] * tiles[0][3], []
    for place, (fields, own) in enumerate(zip(each, seen, strict=True)):
        kept = [
            at
            for at, number in enumerate(fields[_NUMBER])
            if own[at] >= least * min(areas[number], tile_area) - 1e-6 or largest[number][1] == place
        ]
        trimmed.append(fields | schema.select_objects(fields, kept))
    return trimmed


def _measure_area(fields: Fields, schema: Schema, at: int, within: Size | None) -> float:
    """That of its mask, or else of its outline, or else of its box."""
    if (masks := fields.get(schema.masks or "")) and masks[at]:
        return float(sum(masks[at]["counts"][1::2]))
    paths = list_polygons(fields, schema, at) or [corners(*fields[schema.boxes or ""][at])]
    if within:  # a rotated box that was cut may still reach past the edge
        paths = clip_paths(paths, np.concatenate(paths).reshape(-1, 2), (0, 0, *within), closed=True)
    return sum(abs(signed_area(np.reshape(path, (-1, 2)))) for path in paths)
