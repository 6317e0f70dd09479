"""The objects in a COCO instances file, by image."""

import cmath
import json
import math
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import FieldDeclaration, Id, ItemWarning
from packline.core.schema import KEYPOINT_FIELDS, MASK_FIELDS, OBJECT_FIELDS, Fields, Frame, Skeletons, is_box
from packline.imaging.geometry import corners
from packline.sources.names import id_from_json, id_from_text
from packline.sources.objects import doubt_of, flip_of, object_fields

SCHEMA = "CREATE TABLE objects (image BLOB, number INTEGER, object TEXT);"


def as_number(value: Any) -> Any:
    """Some tools export numbers as text. Anything else is returned as it is."""
    with suppress(ValueError):
        return float(value) if isinstance(value, str) else value
    return value


def _label(value: Any) -> Id | None:
    label = id_from_json(value)
    return id_from_text(label) if isinstance(label, str) else label


class Objects:
    def __init__(
        self, database: sqlite3.Connection, file_name: str, *, masks: bool, keypoints: bool | None
    ) -> None:
        """With `keypoints` None, they are read if the categories name any."""
        self._database, self._file_name, self._masks, self._keypoints = database, file_name, masks, keypoints
        self._names: dict[Any, str] = {}
        self._skeletons: Skeletons = {}

    def load(self, categories: Iterable[Any], annotations: Iterable[tuple[bytes | None, Any]]) -> None:
        """Each annotation comes with its image's key."""
        for category in categories:
            if isinstance(category, dict) and (label := _label(category.get("id"))) is not None:
                self._names[label] = str(category.get("name") or label)
                if isinstance(points := category.get("keypoints"), list) and points:
                    names = list(map(str, points))
                    skeleton = {
                        "names": names,
                        "flip": flip_of(names),
                        "edges": category.get("skeleton") or [],
                    }
                    self._skeletons[self._names[label]] = skeleton
        if self._keypoints is None:
            self._keypoints = bool(self._skeletons)
        rows = ((key, number, self._kept(entry)) for number, (key, entry) in enumerate(annotations, 1))
        self._database.executemany("INSERT INTO objects VALUES (?, ?, ?)", rows)
        self._database.execute("CREATE INDEX objects_by_image ON objects (image)")

    def declared(self) -> Iterator[FieldDeclaration | ItemWarning]:
        types = (
            OBJECT_FIELDS
            | (MASK_FIELDS if self._masks else {})
            | (KEYPOINT_FIELDS if self._keypoints else {})
        )
        yield FieldDeclaration(types, self._names, self._skeletons if self._keypoints else {})
        if self._skeletons and not self._keypoints:
            yield ItemWarning(
                self._file_name, "Files have keypoints that are not read", "set source.keypoints to true"
            )

    def _kept(self, entry: Any) -> str | None:
        if not (isinstance(entry, dict) and isinstance(entry.get("bbox"), list)):
            return None
        box, label = list(map(as_number, entry["bbox"])), _label(entry.get("category_id"))
        if label is None or not is_box(box) or min(box[2:]) < 0:
            return None
        shape = entry.get("segmentation") if self._masks else None
        if degrees := _rotation(entry):
            turned = _turned(box, degrees)
            left, top = min(turned[::2]), min(turned[1::2])
            box, shape = [left, top, max(turned[::2]) - left, max(turned[1::2]) - top], shape or [turned]
        points = (entry.get("keypoints") or []) if self._keypoints else []
        if (
            not isinstance(points, list)
            or len(points) % 3
            or not all(type(one) in (int, float) for one in points)
        ):
            return None
        return json.dumps([box, label, int(as_number(entry.get("iscrowd")) == 1), shape, points])

    def without_image(self) -> list[int]:
        """The numbers of the first annotations that name no image."""
        return [
            number
            for (number,) in self._database.execute(
                "SELECT number FROM objects WHERE image IS NULL LIMIT 1000"
            )
        ]

    def fields_of(self, key: bytes, frame: Frame) -> tuple[Fields, list[ItemWarning]]:
        """Raises Rejected if one of the image's annotations is bad, since training would take it for background."""
        found, doubts = [], []
        for number, kept in self._database.execute(
            "SELECT number, object FROM objects WHERE image = ? ORDER BY rowid", (key,)
        ):
            where = f"annotation {number} of {self._file_name}"
            if kept is None:
                needs = 'a "category_id", and a "bbox" of x, y, width and height'
                raise Rejected(
                    Reason.MALFORMED,
                    f"{where} needs {needs}{', and keypoints in threes' * bool(self._keypoints)}",
                )
            found.append(one := json.loads(kept))
            if doubt := doubt_of(one[0], frame, where):
                doubts.append(doubt)
            if one[1] not in self._names:
                doubts.append(
                    ItemWarning(
                        where,
                        "Objects are of no listed category, and are named by its id",
                        "add it to the file",
                    )
                )
        boxes, labels, crowd, shapes, points = ([one[at] for one in found] for at in range(5))
        fields = object_fields(
            boxes, labels, [self._names.get(label, str(label)) for label in labels], crowd=crowd
        )
        if self._masks:
            # An object with no segmentation fills its box.
            fields["masks"] = [shape or [corners(*box)] for box, shape in zip(boxes, shapes, strict=True)]
        if self._keypoints:
            fields["keypoints"] = points
        return fields, doubts


def _rotation(entry: dict[str, Any]) -> float:
    """CVAT writes the box as it was before it was turned about its centre."""
    attributes = entry.get("attributes")
    degrees = as_number(attributes.get("rotation")) if isinstance(attributes, dict) else 0
    return float(degrees % 360) if type(degrees) in (int, float) and math.isfinite(degrees) else 0


def _turned(box: list[float], degrees: float) -> list[float]:
    outline, turn = corners(*box), cmath.rect(1, math.radians(degrees))
    centre = complex(box[0] + box[2] / 2, box[1] + box[3] / 2)
    points = (
        centre + (complex(x, y) - centre) * turn for x, y in zip(outline[::2], outline[1::2], strict=True)
    )
    return [round(value, 6) for point in points for value in (point.real, point.imag)]
