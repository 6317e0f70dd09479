"""Hand a record's objects to an augmenter as boxes, points and masks, and take them back."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from packline.annotations import load_type
from packline.annotations.base import View
from packline.annotations.geometry import Array, corners, signed_area
from packline.annotations.objects import (
    TOLERANCE,
    MovedObject,
    is_given,
    list_regions,
    list_shapes,
    rebuild_objects,
)
from packline.annotations.rle import decode_rle, encode_rle
from packline.core.schema import Fields, FieldType, Schema

# A field, and the number of an entry in it.
Key = tuple[str, int]
# Takes some rows of the points, and their object's box before and after. Returns where those points went.
Locate = Callable[[slice, list[float], list[float]], Array]


class ObjectTargets:
    def __init__(self, record: Fields, schema: Schema) -> None:
        self._record, self._schema, self._shapes = record, schema, list_shapes(record, schema)
        given = [
            (name, at) for name in self._shapes for at, entry in enumerate(record[name]) if is_given(entry)
        ]
        self.mask_keys = [key for key in given if self._shapes[key[0]].is_raster]
        self.boxes = np.array(record[schema.boxes or ""], np.float32).reshape(-1, 4)
        # An augmenter refuses a box of no size, which is what a level line has.
        for _, at in given:
            self.boxes[at, 2:] = self.boxes[at, 2:].clip(0.01)
        self.numbers = np.flatnonzero((self.boxes[:, 2:] > 0).all(axis=1)).tolist()

        # The corners of a box show whether its object was mirrored, rotated or cut.
        keys = [(str(schema.boxes), at) for at in self.numbers if given]
        keys += [key for key in given if not self._shapes[key[0]].is_raster]
        keys += [
            (name, at) for name in list_regions(record, schema) for at, box in enumerate(record[name]) if box
        ]
        points = [load_type(schema.shapes[name]).to_points(self._entry(name, at)) for name, at in keys]
        ends = np.cumsum(list(map(len, points))).tolist()
        self._rows = dict(zip(keys, map(slice, [0, *ends], ends), strict=True))
        self.points = np.concatenate([np.empty((0, 2)), *points])

    def _entry(self, name: str, at: int) -> Any:
        return self.boxes[at].tolist() if name == self._schema.boxes else self._record[name][at]

    def masks(self) -> Iterator[Array]:
        entries = (self._entry(*key) for key in self.mask_keys)
        return (entry if isinstance(entry, np.ndarray) else decode_rle(entry) for entry in entries)

    def from_targets(
        self,
        numbers: Sequence[int],
        boxes: Array,
        locate: Locate,
        mask_at: Callable[[Key], Array],
        size: tuple[int, int],
    ) -> Fields:
        """Return the fields that change. `numbers` says which object each of the moved boxes belongs to."""
        view, record = View(size, (0, 0, *size), size), self._record
        # A reflected border repeats objects.
        repeated = {at for at, count in Counter(numbers).items() if count > 1}
        objects = (
            self._move(at, box, locate, mask_at, view, repeated)
            for at, box in zip(numbers, boxes.astype(np.float64).round(2).tolist(), strict=True)
        )
        fields = rebuild_objects(record, self._schema, objects, view)
        for name in (name for name in self._shapes if isinstance(record[name], np.ndarray)):
            blank = np.zeros(size[::-1], np.uint8)
            masks = [blank if mask is None else mask for mask in fields[name]]
            fields[name] = np.array(masks, np.uint8).reshape(-1, *blank.shape)
        for name in list_regions(record, self._schema):
            moved = (
                load_type(FieldType.REGIONS).from_points(
                    box, locate(self._rows[name, at], box, [0, 0, *size]), view
                )
                for at, box in enumerate(record[name])
                if box
            )
            fields[name] = list(filter(None, moved))
        return fields

    def _move(
        self,
        at: int,
        box: list[float],
        locate: Locate,
        mask_at: Callable[[Key], Array],
        view: View,
        repeated: set[int],
    ) -> MovedObject:
        if (rows := self._rows.get((str(self._schema.boxes), at))) is None:
            return MovedObject(at, box, True, {})
        before = self.boxes[at].tolist()
        if signed_area(moved := locate(rows, before, box)) < 0:
            view = view._replace(flip=self._schema.flip_of(self._record, at))
        distances = np.abs(moved[:, None] - np.reshape(corners(*box), (4, 2))).max(axis=2).min(axis=1)
        entries = {}
        for name, kind in self._shapes.items():
            if (name, at) in self._rows:
                entries[name] = kind.from_points(
                    self._entry(name, at), locate(self._rows[name, at], before, box), view
                )
            elif kind.is_raster and is_given(entry := self._entry(name, at)):
                mask = _keep_within(mask_at((name, at)), box) if at in repeated else mask_at((name, at))
                entries[name] = mask if isinstance(entry, np.ndarray) else encode_rle(mask)
        return MovedObject(at, box, bool(distances.max() <= 3 * TOLERANCE), entries)


def _keep_within(mask: Array, box: list[float]) -> Array:
    x, y, width, height = box
    inside = slice(int(y), round(y + height)), slice(int(x), round(x + width))
    kept = np.zeros_like(mask)
    kept[inside] = mask[inside]
    return kept
