"""The objects in a COCO instances file, by image."""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import Declared, Id
from packline.core.schema import MASK_FIELDS, OBJECT_FIELDS, Fields, is_box
from packline.sources.names import id_from_json, id_from_text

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
    def __init__(self, database: sqlite3.Connection, file_name: str, *, masks: bool) -> None:
        self._database, self._file_name, self._masks = database, file_name, masks
        self._names: dict[Any, str] = {}

    def load(self, categories: Iterable[Any], annotations: Iterable[tuple[bytes | None, Any]]) -> None:
        """Each annotation comes with its image's key."""
        for category in categories:
            if isinstance(category, dict) and (label := _label(category.get("id"))) is not None:
                self._names[label] = str(category.get("name") or label)
        rows = ((key, number, self._kept(entry)) for number, (key, entry) in enumerate(annotations, 1))
        self._database.executemany("INSERT INTO objects VALUES (?, ?, ?)", rows)
        self._database.execute("CREATE INDEX objects_by_image ON objects (image)")

    def declared(self) -> Declared:
        return Declared(OBJECT_FIELDS | (MASK_FIELDS if self._masks else {}), self._names)

    def _kept(self, entry: Any) -> str | None:
        if not (isinstance(entry, dict) and isinstance(entry.get("bbox"), list)):
            return None
        box, label = list(map(as_number, entry["bbox"])), _label(entry.get("category_id"))
        if label is None or not is_box(box) or min(box[2:]) < 0:
            return None
        shape = entry.get("segmentation") if self._masks else None
        return json.dumps([box, label, int(as_number(entry.get("iscrowd")) == 1), shape])

    def without_image(self) -> list[int]:
        """The numbers of the first annotations that name no image."""
        return [
            number
            for (number,) in self._database.execute(
                "SELECT number FROM objects WHERE image IS NULL LIMIT 1000"
            )
        ]

    def fields_of(self, key: bytes) -> Fields:
        """Raises Rejected if one of the image's annotations is bad, since training would take it for background."""
        found = []
        for number, kept in self._database.execute(
            "SELECT number, object FROM objects WHERE image = ? ORDER BY rowid", (key,)
        ):
            if kept is None:
                needs = 'a "category_id", and a "bbox" of x, y, width and height'
                raise Rejected(Reason.MALFORMED, f"annotation {number} of {self._file_name} needs {needs}")
            found.append(json.loads(kept))
        fields = {
            "boxes": [box for box, *_ in found],
            "labels": [label for _, label, *_ in found],
            "classes": [self._names.get(label, str(label)) for _, label, *_ in found],
            "crowd": [crowd for *_, crowd, _ in found],
        }
        if self._masks:
            fields["masks"] = [shape or _outline(*box) for box, *_, shape in found]
        return fields


def _outline(x: float, y: float, width: float, height: float) -> list[list[float]]:
    """An object with no segmentation fills its box."""
    return [[x, y, x + width, y, x + width, y + height, x, y + height]]
