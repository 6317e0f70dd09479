"""Draw label maps and annotations into a picture's pixels, so that they add nothing to a page's size."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from packline.annotations import load_type
from packline.annotations.geometry import Array
from packline.core.schema import Fields, Schema, read_flip
from packline.report.colours import ClassColours

_OPACITY = 140
# YOLO's files name no edges. This order in a mirror shows that they have COCO's person.
_PERSON_FLIP = (0, 2, 1, 4, 3, 6, 5, 8, 7, 10, 9, 12, 11, 14, 13, 16, 15)
_PERSON_PATHS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (15, 13, 11, 12, 14, 16), (5, 11), (6, 12))


def _shrink(values: Array, photo: Image.Image) -> Array:
    return np.asarray(Image.fromarray(values).resize(photo.size, Image.Resampling.NEAREST))


def name_map_value(value: int, colours: ClassColours) -> str:
    return str(colours.names.get(value, value))


def draw_label_map(photo: Image.Image, values: Array, colours: ClassColours, ignore_label: int) -> list[str]:
    """Tint all but the background and the ignored pixels, and return the names of the classes that were drawn."""
    if values.ndim == 3:  # its colours stand for the classes
        own = Image.fromarray(values).convert("RGB").resize(photo.size, Image.Resampling.NEAREST)
        photo.paste(own, mask=own.convert("L").point(lambda level: _OPACITY * (level > 0)))
        return []
    present, names = np.flatnonzero(np.bincount(values.ravel())).tolist(), []
    tints = np.zeros((present[-1] + 1, 4), np.uint8)
    for value in present:
        name = name_map_value(value, colours)
        if value != ignore_label and name.strip("_").lower() not in ("0", "background"):
            tints[value] = *ImageColor.getrgb(colours[name])[:3], _OPACITY
            names.append(name)
    tinted = Image.fromarray(tints[_shrink(values.astype(np.int32), photo)])
    photo.paste(tinted, mask=tinted)
    return names


def draw_annotations(
    photo: Image.Image,
    scale: float,
    fields: Fields,
    schema: Schema,
    colours: ClassColours,
    *,
    with_boxes: bool,
) -> None:
    """Without `with_boxes`, the page draws the objects' own boxes, with their names."""
    outlined, names = set(), schema.name_objects(fields)
    width = max(1, min(3, round(max(photo.size) / (400 if len(names) > 40 else 160))))
    for field in sorted(schema.shapes.keys() - {schema.boxes}) + [schema.boxes or ""] * with_boxes:
        kind = load_type(schema.shapes[field])
        for number, entry in enumerate(fields.get(field) or []):
            if entry and not (field == schema.boxes and number in outlined):
                name = names[number] if field in schema.per_object and number < len(names) else None
                edges = _list_edges(schema.skeletons.get(name or "", {}), schema.skeletons.get("", {}))
                kind.draw(
                    entry, _Canvas(photo, scale, "white" if name is None else colours[name], width, edges)
                )
                outlined.update([number] * (kind.has_area or kind.is_raster))


def _list_edges(own: Mapping[str, Any], shared: Mapping[str, Any]) -> list[Sequence[int]]:
    """Files count the points from 1, unless they have a 0."""
    if edges := [one for one in own.get("edges") or shared.get("edges") or () if isinstance(one, list)]:
        first = int(all(0 not in edge for edge in edges))
        return [[point - first for point in edge if isinstance(point, int)] for edge in edges]
    return list(_PERSON_PATHS) if read_flip(own or shared) == _PERSON_FLIP else []


class _Canvas:
    def __init__(
        self, photo: Image.Image, scale: float, colour: str, width: int, edges: Sequence[Sequence[int]]
    ) -> None:
        self._photo, self._scale, self._colour, self._width = photo, scale, colour, width
        self._pen, self.edges = ImageDraw.Draw(photo), edges

    def line(self, points: Sequence[float]) -> None:
        self._pen.line([value * self._scale for value in points], self._colour, self._width)

    def dot(self, x: float, y: float) -> None:
        self._pen.circle((x * self._scale, y * self._scale), self._width + 1, self._colour, "black")

    def fill(self, mask: Array) -> None:
        self._photo.paste(self._colour, mask=Image.fromarray(_shrink(mask, self._photo) * np.uint8(_OPACITY)))
