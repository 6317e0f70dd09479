"""Group the items of train into units that stay together, each with the classes that it is balanced by."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import xxhash

from packline.core.errors import UsageError
from packline.core.recipe.model import SplitSettings
from packline.core.schema import FRAME, FieldType, Schema
from packline.sources.listing import SourceMetadata

HASHES = 2**64

_TABLES = """
    DROP TABLE IF EXISTS temp.item_units; DROP TABLE IF EXISTS temp.members; DROP TABLE IF EXISTS temp.units;
    CREATE TEMP TABLE item_units (item INTEGER PRIMARY KEY, unit BLOB);
    CREATE TEMP TABLE members (stratum TEXT, unit BLOB, PRIMARY KEY (stratum, unit)) WITHOUT ROWID;
    CREATE TEMP TABLE units (unit BLOB PRIMARY KEY, part) WITHOUT ROWID;
"""


class SplitKey(NamedTuple):
    """What a file is split by, where that is not its own id and fields. The index stores it."""

    # Its id before it was renamed or moved.
    id: str
    # The field of `split.stratify` before that, in an index of format version 2.
    stratum: dict[str, Any]
    # The split that it shares with its copies.
    split: str | None = None
    # The id of the copy whose fold it shares.
    leader: str | None = None


def hash_text(text: str, settings: SplitSettings) -> int:
    return xxhash.xxh3_64_intdigest(text.encode(), settings.seed % HASHES)


def read_split_fields(item_id: str, fields: str) -> dict[str, Any]:
    """What `split.group` and `split.stratify` can name."""
    values: dict[str, Any] = json.loads(fields)
    path = values.get("file_name", json.loads(item_id))
    if isinstance(path, str) and "/" in path:
        values.setdefault("folder", path.rpartition("/")[0])
    return values


class Units:
    """Fills three tables: each item's unit, the units of each stratum, and each unit's `part`: its split or its fold.

    A unit is a group, or else a picture. It is known by a hash, which gives the units a random order.
    """

    def __init__(self, db: sqlite3.Connection, settings: SplitSettings, metadata: SourceMetadata) -> None:
        self._db, self._settings, self._schema = db, settings, Schema(metadata.types)
        self._field = settings.stratify
        # A class's name gives the same strata as its label, and stays the same when classes are numbered anew.
        if self._field == "label" and not settings.group and metadata.types.get("class") == FieldType.CLASS:
            self._field = "class"
        is_any_class = self._field in ("label", "class", "classes") and self._field not in metadata.types
        self._by_all_classes = self._schema.has_classes and (is_any_class or self._field == "classes")
        # Whether an item may be in several strata, as one with objects or tags is.
        self.has_lists = False

    def load(self, where: str, earlier_part: str, *, joins_copies: bool) -> None:
        """`where` chooses the items. `earlier_part` is the SQL for the part that an item has to stay in, or NULL."""
        db = self._db
        for statement in filter(str.strip, _TABLES.split(";")):
            db.execute(statement)
        sql = f"""SELECT items.rowid, items.id, coalesce(picture, items.id), fields, reason, pin, {earlier_part}
            FROM items LEFT JOIN earlier ON earlier.id = coalesce(former_id, items.id) WHERE {where}"""
        for row, item_id, picture, fields, reason, pin, part in db.execute(sql):
            key = SplitKey(*json.loads(pin)) if pin else SplitKey(picture, {})
            values = read_split_fields(item_id, fields) if self._settings.group or self._field else {}
            name = (
                (joins_copies and key.leader)
                or self._read_group(values, item_id, reason)
                or (picture if key.split else key.id)
            )
            unit = hash_text(name, self._settings).to_bytes(8)
            db.execute("INSERT INTO item_units VALUES (?, ?)", (row, unit))
            strata = self._list_strata(values | key.stratum, item_id, reason)
            db.executemany("INSERT OR IGNORE INTO members VALUES (?, ?)", ((one, unit) for one in strata))
            # A model has seen train, so a unit with an item there cannot be held out.
            db.execute(
                """INSERT INTO units VALUES (?1, ?2) ON CONFLICT DO UPDATE SET part = ?2
                WHERE part IS NULL OR ?2 = 'train'""",
                (unit, part),
            )
        db.execute("CREATE INDEX temp.by_unit ON members (unit)")
        # A group that has several values of a plain field counts under one. Having no class counts only by itself.
        others = (
            "other.stratum > '' AND members.stratum = ''"
            if self.has_lists
            else "other.stratum < members.stratum"
        )
        db.execute(
            f"""DELETE FROM members WHERE EXISTS
            (SELECT 1 FROM members AS other WHERE other.unit = members.unit AND {others})"""
        )

    def _read_group(self, values: dict[str, Any], item_id: str, reason: str | None) -> str | None:
        if not (field := self._settings.group) or (reason and values.get(field) in (None, "")):
            return None
        return json.dumps(_require(values, "group", field, item_id), sort_keys=True)

    def _list_strata(self, values: dict[str, Any], item_id: str, reason: str | None) -> list[str]:
        if self._by_all_classes:
            self.has_lists = True
            return [json.dumps(name) for _, name in self._schema.classes_in(values)] or [""]
        if not self._field or (reason and values.get(self._field) in (None, "")):
            return [""]
        self.has_lists |= isinstance(value := _require(values, "stratify", self._field, item_id), list)
        return [
            json.dumps(one, sort_keys=True) for one in (value if isinstance(value, list) else [value])
        ] or [""]

    def list_strata(self) -> list[tuple[str, int]]:
        """Each with its number of units, the rarest first."""
        sql = "SELECT stratum, count(*) FROM members GROUP BY stratum ORDER BY stratum = '', 2, 1"
        return self._db.execute(sql).fetchall()

    def count_parts(self, stratum: str) -> Counter[Any]:
        sql = "SELECT part, count(*) FROM members JOIN units USING (unit) WHERE stratum = ? GROUP BY part"
        return Counter(dict(self._db.execute(sql, (stratum,))))

    def list_free(self, stratum: str) -> list[bytes]:
        """The units of a stratum that have no part yet, in order."""
        sql = "SELECT unit FROM members JOIN units USING (unit) WHERE stratum = ? AND part IS NULL ORDER BY unit"
        return [unit for (unit,) in self._db.execute(sql, (stratum,))]

    def list_strata_of(self, unit: bytes) -> Iterator[str]:
        return (
            stratum for (stratum,) in self._db.execute("SELECT stratum FROM members WHERE unit = ?", (unit,))
        )

    def assign(self, units: Iterable[bytes], part: str | int) -> None:
        self._db.executemany("UPDATE units SET part = ? WHERE unit = ?", ((part, unit) for unit in units))

    def find_unit(self, item: int) -> tuple[bytes, Any]:
        """Return an item's unit, and its part."""
        sql = "SELECT unit, part FROM item_units JOIN units USING (unit) WHERE item = ?"
        found: tuple[bytes, Any] = self._db.execute(sql, (item,)).fetchone()
        return found


def _require(values: dict[str, Any], key: str, field: str, item_id: str) -> Any:
    if values.get(field) in (None, ""):
        has = ", ".join(name for name in values if name != FRAME) or "no fields"
        raise UsageError(
            f"split.{key} goes by {field}, and {json.loads(item_id)} has none (it has {has}): name another field."
        )
    return values[field]
