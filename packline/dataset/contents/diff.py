"""Pair the records of two outputs, and say how each pair differs. It works on disk, so memory stays flat."""

import functools
import json
import sqlite3
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from packline.dataset.contents.fingerprint import make_label_hasher, select_labels
from packline.dataset.contents.rows import StoreRows
from packline.dataset.index import IndexRow
from packline.storage.scratch import open_scratch

# `source` is the hash of the file that a record was made from, and `settings` that of how it was made.
_SCHEMA = """
CREATE TABLE old (split, position, id, copy, image, source, settings, labels, listed);
CREATE TABLE new AS SELECT * FROM old;
CREATE TABLE pairs (old INTEGER PRIMARY KEY, new INTEGER UNIQUE);
"""
# Each pass pairs the records that are left, by these columns. Some sources use one id for a picture in each split.
_PASSES = ("id, copy, source", "id, copy, image", "source, copy, split, labels", "source, copy", "image")
_PAIR_IN_PLACE = """
CREATE INDEX by_id ON old (id, split, copy);
INSERT OR IGNORE INTO pairs SELECT old.rowid, new.rowid FROM new CROSS JOIN old USING (id, split, copy);
CREATE VIEW removed AS SELECT rowid AS number, * FROM old WHERE rowid NOT IN (SELECT old FROM pairs);
CREATE VIEW added AS SELECT rowid AS number, * FROM new WHERE rowid NOT IN (SELECT new FROM pairs);
"""
_PAIR_BY = """
CREATE TABLE gone AS SELECT *, row_number() OVER (PARTITION BY {0} ORDER BY id) AS turn FROM removed;
CREATE TABLE came AS SELECT *, row_number() OVER (PARTITION BY {0} ORDER BY id) AS turn FROM added;
CREATE INDEX by_key ON gone ({0}, turn);
INSERT INTO pairs SELECT gone.number, came.number FROM came CROSS JOIN gone USING ({0}, turn);
DROP TABLE gone; DROP TABLE came;
"""
_IS_REPLACED = (
    "coalesce(old.image != new.image, (old.source, old.settings) IS NOT (new.source, new.settings))"
)
# Boxes move with a resize. That is no change of label unless the source's own differ.
_IS_RELABELLED = f"old.labels != new.labels AND (old.listed != new.listed OR NOT {_IS_REPLACED})"
_DIFFERENCES = f"""
SELECT NULL, NULL, split, position, 'added' FROM added
UNION ALL SELECT split, position, NULL, NULL, 'removed' FROM removed
UNION ALL SELECT * FROM (SELECT old.split, old.position, new.split, new.position,
    iif({_IS_REPLACED}, 'replaced ', '') || iif({_IS_RELABELLED}, 'relabelled ', '')
    || iif(old.split != new.split, 'moved ', '') || iif(old.id != new.id, 'renamed', '') AS kinds
    FROM pairs CROSS JOIN old ON old.rowid = pairs.old CROSS JOIN new ON new.rowid = pairs.new) WHERE kinds != ''
"""


class Place(NamedTuple):
    split: str
    position: int


class Difference(NamedTuple):
    kinds: list[str]
    old: Place | None
    new: Place | None


class Side:
    """One of the two outputs. Without `has_stores`, only its indexes are there."""

    def __init__(self, splits: Mapping[str, StoreRows], *, has_stores: bool = True) -> None:
        self.splits, self._has_stores = splits, has_stores
        # How often each class occurs, by split. `list_rows` fills it.
        self.classes = {split: Counter[str]() for split in splits}

    def read_row(self, place: Place) -> IndexRow:
        return self.splits[place.split].at(place.position)

    def read_labels(self, place: Place) -> dict[str, Any]:
        return select_labels(json.loads(self.read_row(place).fields), self.splits[place.split].schema)

    def list_rows(self) -> Iterator[tuple[Any, ...]]:
        for split, rows in self.splits.items():
            yield from self._list_split(split, rows)

    def _list_split(self, split: str, rows: StoreRows) -> Iterator[tuple[Any, ...]]:
        hash_labels, counts = make_label_hasher(rows.schema), self.classes[split]
        settings = rows.entry and rows.entry.pixels[:8]

        @functools.lru_cache(maxsize=1024)
        def list_classes(fields: str) -> list[str]:
            return rows.schema.name_classes(json.loads(fields))

        for row in rows:
            for name in list_classes(row.fields):
                counts[name] += 1
            image = rows.find_image_hash(row) if self._has_stores else row.image_hash
            labels = hash_labels(row.fields), hash_labels(row.as_listed)
            yield split, row.position, row.id, row.copy, image, row.content_hash, settings, *labels


def list_differences(old: Side, new: Side) -> Iterator[Difference]:
    with open_scratch(_SCHEMA) as db:
        for name, side in (("old", old), ("new", new)):
            db.executemany(f"INSERT INTO {name} VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", side.list_rows())
        _pair(db)
        for old_split, old_at, new_split, new_at, kinds in db.execute(_DIFFERENCES):
            before = None if old_at is None else Place(old_split, old_at)
            yield Difference(kinds.split(), before, None if new_at is None else Place(new_split, new_at))


def _pair(db: sqlite3.Connection) -> None:
    db.executescript(_PAIR_IN_PLACE)
    for columns in _PASSES:
        if not db.execute("SELECT 1 FROM removed, (SELECT 1 FROM added LIMIT 1) LIMIT 1").fetchone():
            return
        db.executescript(_PAIR_BY.format(columns))
