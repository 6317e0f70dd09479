"""Annotations that have a category and no box. They label the whole image."""

import json
import sqlite3
from collections.abc import Iterable
from typing import Any

from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.coco.objects import parse_label
from packline.sources.tags import Tags

SCHEMA = "CREATE TABLE tags (image BLOB, name TEXT); CREATE INDEX tags_by_image ON tags (image);"


def is_image_label(entry: Any) -> bool:
    has_place = isinstance(entry, dict) and any(
        entry.get(key) for key in ("bbox", "segmentation", "keypoints")
    )
    return isinstance(entry, dict) and type(parse_label(entry.get("category_id"))) is int and not has_place


class ImageLabels:
    def __init__(
        self,
        dataset: DatasetBuilder,
        database: sqlite3.Connection,
        categories: Iterable[Any],
        annotations: Iterable[tuple[bytes | None, Any]],
    ) -> None:
        """Each annotation comes with its image's key."""
        self._database, self._tags = database, Tags()
        names = {
            parse_label(one.get("id")): str(one.get("name")) for one in categories if isinstance(one, dict)
        }
        for key, entry in (pair for pair in annotations if is_image_label(pair[1])):
            name = names.setdefault(label := parse_label(entry["category_id"]), str(label))
            database.execute("INSERT INTO tags VALUES (?, ?)", (key, json.dumps(name)))
        for (key,) in database.execute("SELECT DISTINCT image FROM tags"):
            self._tags.see(self._list_names(key))
        self._tags.declare(dataset, {name: label for label, name in names.items() if isinstance(label, int)})

    def _list_names(self, key: bytes) -> list[str]:
        return [
            json.loads(name)
            for (name,) in self._database.execute("SELECT name FROM tags WHERE image = ?", (key,))
        ]

    def of_image(self, key: bytes) -> dict[str, Any]:
        names = self._list_names(key)
        return self._tags.to_fields(None if self._tags.is_single and not names else names)
