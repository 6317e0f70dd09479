"""The listing: everything a source holds, and what was chosen for each split, in one SQLite file."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from packline.errors import Reason, Rejected, UsageError
from packline.recipe.model import SourceSettings
from packline.sources.base import ArrayLayout, Finding, Ignored, Item, Notice, Text

# Starts the fingerprint of an item that the listing already shows to be bad.
LISTED_BAD = "!"

# Values are ASCII JSON, as in the index.
_SCHEMA = """
CREATE TABLE items (split TEXT, id TEXT, location TEXT, fingerprint TEXT, size INTEGER, fields TEXT,
                    reason TEXT, detail TEXT);
CREATE TABLE texts (split TEXT, id TEXT, text TEXT, image_ids TEXT);
CREATE TABLE chosen (store TEXT, rank INTEGER, id TEXT, location TEXT, fingerprint TEXT, size INTEGER,
                     fields TEXT, reason TEXT, detail TEXT);
CREATE UNIQUE INDEX by_rank ON chosen (store, rank);
"""


class Chosen(NamedTuple):
    """An item and its place in a store's order. A reject has a rank too, but gets no position."""

    rank: int
    id: str
    location: str
    fingerprint: str
    size: int
    fields: str
    reason: str | None
    detail: str | None


class Listing:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.ignored = 0
        self.notices: list[str] = []
        self.array_layout: dict[str, dict[str, Any]] | None = None

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path)) as db:
            # Every run lists anew, so nothing here has to survive a crash.
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
            with db:
                yield db

    def query(self, sql: str, *values: Any) -> Iterator[Any]:
        with self.connect() as db:
            yield from db.execute(sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        with self.connect() as db:
            return (db.execute(sql, values).fetchone() or [None])[0]

    def chosen(self, store: str, start: int = 0, stop: int = 1 << 62) -> Iterator[Chosen]:
        sql = f"SELECT {', '.join(Chosen._fields)} FROM chosen WHERE store = ? AND rank >= ? AND rank < ?"
        return map(Chosen._make, self.query(f"{sql} ORDER BY rank", store, start, stop))

    def write(self, findings: Iterable[Finding], settings: SourceSettings) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.unlink(missing_ok=True)
        self.ignored, self.notices, self.array_layout = 0, [], None
        with self.connect() as db:
            db.executescript(_SCHEMA)
            items = (_item_row(item, settings.max_bytes) for item in self._items_among(findings, db))
            db.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?)", items)
            db.execute("CREATE INDEX by_id ON items (id, split)")
            db.execute(
                """UPDATE items SET reason = ?1, fingerprint = ?2 || ?1, detail = '"an earlier item has this id"'
                WHERE id IN (SELECT id FROM items GROUP BY id, split HAVING count(*) > 1) AND reason IS NULL
                AND rowid > (SELECT min(rowid) FROM items AS first
                             WHERE first.id = items.id AND first.split = items.split AND first.reason IS NULL)""",
                (Reason.DUPLICATE_ID.value, LISTED_BAD),
            )

    def _items_among(self, findings: Iterable[Finding], db: sqlite3.Connection) -> Iterator[Item]:
        for finding in findings:
            match finding:
                case Item():
                    yield finding
                case Text(split, text_id, text, image_ids):
                    row = (split or "train", *map(json.dumps, (text_id, text, image_ids)))
                    db.execute("INSERT INTO texts VALUES (?, ?, ?, ?)", row)
                case Ignored(count):
                    self.ignored += count
                case Notice(message):
                    self.notices.append(message)
                case ArrayLayout(layout):
                    self._set_layout(json.loads(json.dumps(layout)))

    def _set_layout(self, layout: dict[str, dict[str, Any]]) -> None:
        if self.array_layout not in (None, layout):
            raise UsageError("The source's splits have different layouts: pack them one at a time.")
        self.array_layout = layout


def _item_row(item: Item, max_bytes: int) -> tuple[Any, ...]:
    problem = item.problem
    if problem is None and item.size > max_bytes:
        problem = Rejected(Reason.TOO_LARGE, f"{item.size:,} bytes is over source.max_bytes ({max_bytes:,})")
    return (
        item.split or "train",
        json.dumps(item.id),
        json.dumps(item.location),
        LISTED_BAD + problem.reason if problem else item.fingerprint,
        item.size,
        json.dumps(item.fields) if item.fields else "{}",
        problem.reason.value if problem else None,
        json.dumps(problem.detail) if problem else None,
    )


def insert_chosen(db: sqlite3.Connection, rows: Iterable[tuple[Any, ...]]) -> None:
    """Each row is a store's name, then the values of a `Chosen`."""
    db.executemany("INSERT INTO chosen VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
