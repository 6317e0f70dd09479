"""The listing: everything a source holds, and what was chosen for each split, in one SQLite file."""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from packline.core.items import Id, Text
from packline.core.schema import FOLD, Skeletons
from packline.dataset.index import DROPPED, EXCLUDED
from packline.storage.scratch import LARGE_PAGES

# Starts the fingerprint of an item that the listing already shows to be bad, or leaves out.
LISTED_BAD = "!"

# Values are ASCII JSON, as in the index. `picture` is the id of the picture that a tile is cut from.
# `failed` and `failure` are the reason and detail of a download. They are a place's, so that no split goes by them.
TABLES = f"""
{LARGE_PAGES}
CREATE TABLE items (split TEXT, id TEXT, location TEXT, fingerprint TEXT, stamp TEXT, size INTEGER,
                    fields TEXT, reason TEXT, detail TEXT, content TEXT, former_id TEXT, pin TEXT,
                    picture TEXT, fold INTEGER);
CREATE TABLE texts (split TEXT, id TEXT, text TEXT, image_ids TEXT);
CREATE TABLE places (store TEXT, rank INTEGER, copy INTEGER, item INTEGER, dropped_for TEXT,
                     failed TEXT, failure TEXT, PRIMARY KEY (store, rank)) WITHOUT ROWID;
CREATE TABLE earlier (id TEXT PRIMARY KEY ON CONFLICT IGNORE, split TEXT, fold INTEGER) WITHOUT ROWID;
CREATE VIEW chosen AS SELECT store, rank, copy, id, location, fingerprint, stamp, size,
    CASE WHEN fold IS NULL THEN fields ELSE json_set(fields, '$.{FOLD}', fold) END AS fields,
    CASE WHEN dropped_for IS NULL THEN coalesce(reason, failed) ELSE '{DROPPED}' END AS reason,
    coalesce(dropped_for, detail, failure) AS detail, content, former_id, pin, picture
    FROM places CROSS JOIN items ON items.rowid = item;
"""
# The split that an item is held in because of its copies, or null.
PINNED_SPLIT = "json_extract(pin, '$[2]')"
# Makes the way from an id to its places quick. Few runs need it.
BY_ITEM = "CREATE INDEX IF NOT EXISTS main.by_item ON places (item)"
BY_FORMER_ID = "CREATE INDEX IF NOT EXISTS main.by_former_id ON items (former_id) WHERE former_id NOT NULL"


class PlannedItem(NamedTuple):
    """An item and its place in a store's order. A reject has a rank too, but gets no position."""

    rank: int
    copy: int
    id: str
    location: str
    fingerprint: str
    stamp: str
    size: int
    fields: str
    reason: str | None
    detail: str | None
    # The hash of its bytes, where an earlier record may have them; and that record's id, if the file has moved.
    content: str | None = None
    former_id: str | None = None


class DownloadOutcome(NamedTuple):
    """What became of an item that is a URL."""

    content: str | None
    reason: str | None
    detail: str | None
    # Of its stored images, which are all that the resize stage reads. Chunks are cut by it.
    size: int = 0


@dataclass(kw_only=True)
class SourceMetadata:
    """What listing a source found out besides its items."""

    own_splits: dict[str, int] = field(default_factory=dict)  # how many items it has in each
    types: dict[str, str] = field(default_factory=dict)
    # Each class's name by its label. A source may number them anew for each split.
    classes: list[dict[Id, str]] = field(default_factory=list)
    has_merged_classes: bool = False
    skeletons: Skeletons = field(default_factory=dict)
    array_layout: dict[str, dict[str, Any]] | None = None
    has_captions: bool = False
    has_urls: bool = False
    longest_fields: int = 0
    ignored: int = 0
    warnings: list[str] = field(default_factory=list)

    @property
    def class_names(self) -> dict[Id, str]:
        return {label: name for group in self.classes for label, name in group.items()}


@dataclass(frozen=True)
class Listing:
    path: Path
    metadata: SourceMetadata

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as db:
            # Every run lists anew, so nothing here has to survive a crash.
            db.executescript("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF")
            with db:
                yield db

    def query(self, sql: str, *values: Any) -> Iterator[Any]:
        with self.connect() as db:
            yield from db.execute(sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        with self.connect() as db:
            return (db.execute(sql, values).fetchone() or [None])[0]

    def chosen(self, store: str, start: int = 0, stop: int = 1 << 62) -> Iterator[PlannedItem]:
        sql = (
            f"SELECT {', '.join(PlannedItem._fields)} FROM chosen WHERE store = ? AND rank >= ? AND rank < ?"
        )
        return map(PlannedItem._make, self.query(f"{sql} ORDER BY rank", store, start, stop))

    def chosen_at(self, store: str, ranks: Sequence[int]) -> list[PlannedItem]:
        sql = f"""SELECT {", ".join(PlannedItem._fields)} FROM chosen
            WHERE store = ? AND rank IN (SELECT value FROM json_each(?))"""
        found = {row[0]: PlannedItem(*row) for row in self.query(sql, store, json.dumps(ranks))}
        return [found[rank] for rank in ranks]

    def set_downloads(self, store: str, outcomes: Iterable[tuple[int, DownloadOutcome]]) -> None:
        """Each comes with its item's rank."""
        place = "store = ?1 AND rank = ?2"
        with self.connect() as db:
            for rank, (content, reason, detail, size) in outcomes:
                sql = f"UPDATE items SET content = ?3, size = ?4 WHERE rowid = (SELECT item FROM places WHERE {place})"
                db.execute(sql, (store, rank, content, size))
                if reason not in (None, DROPPED, EXCLUDED):  # the resize stage finds those two out itself
                    sql = f"UPDATE places SET failed = ?3, failure = ?4 WHERE {place}"
                    db.execute(sql, (store, rank, reason, detail))

    def drop(self, store: str, copies: Iterable[tuple[str, str, str | None]]) -> None:
        """Leave out just these. Each is the kept copy's id, its own, and any content hash that it must have."""
        with self.connect() as db:
            db.execute(BY_ITEM)
            db.execute(
                "UPDATE places SET dropped_for = NULL WHERE store = ? AND dropped_for NOT NULL", (store,)
            )
            db.executemany(
                """UPDATE places SET dropped_for = ?2 WHERE +store = ?1 AND item IN (SELECT rowid FROM items
                WHERE id = ?3 AND reason IS NULL AND content IS coalesce(?4, content))""",
                ((store, *copy) for copy in copies),
            )

    def item_at(self, store: str, rank: int) -> PlannedItem | None:
        return next(self.chosen(store, rank, rank + 1), None)

    def pins(self, store: str) -> Iterator[tuple[str, str]]:
        """Every store saves the splits of all copies, so that one lost index loses none of them."""
        sql = f"""SELECT id, pin FROM chosen WHERE store = ? AND pin NOT NULL AND copy = 0
            UNION SELECT id, pin FROM items WHERE {PINNED_SPLIT} NOT NULL"""
        return self.query(sql, store)

    def set_pins(self, pins: Iterable[tuple[str, str | None]]) -> None:
        with self.connect() as db:
            db.executemany("UPDATE items SET pin = ?2 WHERE id = ?1", pins)

    def set_texts(self, split: str, texts: Iterable[Text]) -> None:
        with self.connect() as db:
            db.execute("DELETE FROM texts")
            for text in texts:
                insert_text(db, split, text)


def insert_text(db: sqlite3.Connection, split: str, text: Text) -> None:
    row = (split, *map(json.dumps, (text.id, text.text, text.image_ids)))
    db.execute("INSERT INTO texts VALUES (?, ?, ?, ?)", row)


def insert_chosen(db: sqlite3.Connection, rows: Iterable[tuple[Any, ...]]) -> None:
    """Each row is a store's name, a rank, the number of the copy, and the item's row."""
    db.executemany("INSERT INTO places VALUES (?, ?, ?, ?, NULL, NULL, NULL)", rows)


def insert_unlisted(db: sqlite3.Connection, store: str, item: PlannedItem) -> None:
    """Choose an item that did not come from the source. It has no split."""
    row = db.execute(
        "INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, NULL, NULL)", item[2:]
    ).lastrowid
    insert_chosen(db, [(store, item.rank, item.copy, row)])
