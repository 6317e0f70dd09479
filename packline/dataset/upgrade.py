"""Make what an earlier format version stored look like the current one. It happens in memory, on opening."""

import itertools
import json
import sqlite3
from typing import TYPE_CHECKING, Any

from packline.annotations.guessing import guess_schema
from packline.core.schema import FRAME, FieldType, Schema, sort_by_label

if TYPE_CHECKING:
    from packline.dataset.index import Index

# What each recipe key did before it was added, or before its default changed.
_EARLIER_SETTINGS: dict[str, dict[str, Any]] = {
    "source": {"polygons": False, "version": 2},
    "split": {"group_copies": False},
    "image": {"icc": "ignore", "metadata": "keep", "page": 0, "extra_bands": "drop"},
    "augment": {"independent": False},
}
_SCHEMA_SAMPLE = 1000


def upgrade_entry(entry: dict[str, Any]) -> dict[str, Any]:
    """Complete a store's entry in a manifest, so that its output keeps the meaning that it was packed with."""
    recipe = entry["recipe"]
    if "version" not in recipe["source"] and recipe["output"]["format"] != "parquet":
        recipe["output"]["shuffle"] = bool(recipe["output"].get("shuffle"))
    for section, settings in _EARLIER_SETTINGS.items():
        if recipe.get(section):
            recipe[section] = settings | recipe[section]
    # Version 1 took only top folders for splits.
    if "ignore_label" not in recipe["source"] and recipe["source"]["kind"] in ("folder", "arrays"):
        recipe["source"].setdefault("layout", "top")
    return {"version": 1, **entry}


def upgrade_index(db: sqlite3.Connection, columns: tuple[str, ...]) -> None:
    """An earlier index lacks the last columns, and one of version 1 two tables. Temporary ones hide that."""
    if missing := columns[len(db.execute("PRAGMA table_info(records)").fetchall()) :]:
        nulls = ", ".join(f"NULL AS {name}" for name in missing)
        db.executescript(f"""PRAGMA temp_store = MEMORY;
            CREATE TEMP VIEW records AS SELECT *, {nulls} FROM main.records""")
    if "size" in missing:
        db.executescript("CREATE TEMP TABLE pins (id, pin); CREATE TEMP TABLE shards (name)")


def recover_schema(index: "Index", has_images: bool) -> dict[str, Any]:
    """Version 1 stored neither a schema nor the classes. Returns both, as they are found in the index."""
    rows = list(itertools.islice((row for row in index.rows() if not row.reason), _SCHEMA_SAMPLE))
    schema = guess_schema(json.loads(row.fields) for row in rows)
    # Only boxes that were listed with a frame were moved with their image.
    if not any(FRAME in json.loads(row.as_listed) for row in rows):
        schema = Schema(schema.types | dict.fromkeys(schema.per_object, FieldType.JSON))
    types = ({"image": FieldType.PHOTO.value} if has_images else {}) | schema.as_json()
    return {"schema": types, "classes": sort_by_label(dict(index.list_classes(schema)))}
