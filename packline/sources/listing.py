"""The listing: everything a source holds, and what was chosen for each split, in one SQLite file."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import ArrayLayout, Ignored, Item, Listed, Notice, Text
from packline.dataset.index import DROPPED
from packline.storage.scratch import LARGE_PAGES

if TYPE_CHECKING:
    from packline.core.recipe.model import SourceSettings

# Starts the fingerprint of an item that the listing already shows to be bad.
LISTED_BAD = "!"
_as_json = json.JSONEncoder(check_circular=False).encode

# Values are ASCII JSON, as in the index.
_SCHEMA = f"""
{LARGE_PAGES}
CREATE TABLE items (split TEXT, id TEXT, location TEXT, fingerprint TEXT, size INTEGER, fields TEXT,
                    reason TEXT, detail TEXT);
CREATE TABLE texts (split TEXT, id TEXT, text TEXT, image_ids TEXT);
CREATE TABLE places (store TEXT, rank INTEGER, copy INTEGER, item INTEGER, dropped_for TEXT,
                     PRIMARY KEY (store, rank)) WITHOUT ROWID;
CREATE VIEW chosen AS SELECT store, rank, copy, id, location, fingerprint, size, fields,
    CASE WHEN dropped_for IS NULL THEN reason ELSE '{DROPPED}' END AS reason,
    coalesce(dropped_for, detail) AS detail FROM places CROSS JOIN items ON items.rowid = item;
"""
# Makes the way from an id to its places quick. Few runs need it.
BY_ITEM = "CREATE INDEX IF NOT EXISTS main.by_item ON places (item)"


class PlannedItem(NamedTuple):
    """An item and its place in a store's order. A reject has a rank too, but gets no position."""

    rank: int
    copy: int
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
        self.own_splits: dict[str, int] = {}  # how many items the source has in each
        self.ignored = 0
        self.notices: list[str] = []
        self.array_layout: dict[str, dict[str, Any]] | None = None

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

    def drop(self, store: str, copies: Iterable[tuple[str, str, str | None]]) -> None:
        """Leave out just these. Each is the kept copy's id, its own, and any fingerprint that it must have."""
        with self.connect() as db:
            db.execute(BY_ITEM)
            db.execute(
                "UPDATE places SET dropped_for = NULL WHERE store = ? AND dropped_for NOT NULL", (store,)
            )
            db.executemany(
                """UPDATE places SET dropped_for = ?2 WHERE +store = ?1 AND item IN (SELECT rowid FROM items
                WHERE id = ?3 AND reason IS NULL AND fingerprint = coalesce(?4, fingerprint))""",
                ((store, *copy) for copy in copies),
            )

    def write(self, findings: Iterable[Listed], settings: "SourceSettings") -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.unlink(missing_ok=True)
        self.ignored, self.notices, self.array_layout, self.own_splits = 0, [], None, {}
        with self.connect() as db:
            db.executescript(_SCHEMA)
            # Python's sqlite3 binds text more quickly than None.
            items = _rows(self._items_among(findings, db), settings.max_bytes)
            db.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, nullif(?, ''), nullif(?, ''))", items)
            self.own_splits = dict(sorted(self.own_splits.items()))
            with suppress(sqlite3.IntegrityError):
                db.execute("CREATE UNIQUE INDEX by_id ON items (id, split)")
                return
            db.execute("CREATE INDEX by_id ON items (id, split)")
            db.execute(
                """UPDATE items SET reason = ?1, fingerprint = ?2 || ?1, detail = '"an earlier item has this id"'
                WHERE id IN (SELECT id FROM items GROUP BY id, split HAVING count(*) > 1) AND reason IS NULL
                AND rowid > (SELECT min(rowid) FROM items AS first
                             WHERE first.id = items.id AND first.split = items.split AND first.reason IS NULL)""",
                (Reason.DUPLICATE_ID.value, LISTED_BAD),
            )

    def _items_among(self, findings: Iterable[Listed], db: sqlite3.Connection) -> Iterator[Item]:
        for finding in findings:
            match finding:
                case Item():
                    own = finding.split or "train"
                    self.own_splits[own] = self.own_splits.get(own, 0) + 1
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


def _rows(items: Iterable[Item], max_bytes: int) -> Iterator[tuple[Any, ...]]:
    last, fields = None, ""
    for item in items:
        # The items of one class may share their fields.
        if item.fields is not last:
            last, fields = item.fields, _as_json(item.fields) if item.fields else "{}"
        yield _item_row(item, fields, max_bytes)


def _item_row(item: Item, fields: str, max_bytes: int) -> tuple[Any, ...]:
    problem = item.problem
    if problem is None and item.size > max_bytes:
        problem = Rejected(Reason.TOO_LARGE, f"{item.size:,} bytes is over source.max_bytes ({max_bytes:,})")
    item_id = _as_json(item.id)
    return (
        item.split or "train",
        item_id,
        item_id if item.location is item.id else _as_json(item.location),
        LISTED_BAD + problem.reason if problem else item.fingerprint,
        item.size,
        fields,
        problem.reason.value if problem else "",
        json.dumps(problem.detail) if problem else "",
    )


def insert_chosen(db: sqlite3.Connection, rows: Iterable[tuple[Any, ...]]) -> None:
    """Each row is a store's name, a rank, the number of the copy, and the item's row."""
    db.executemany("INSERT INTO places VALUES (?, ?, ?, ?, NULL)", rows)


def insert_unlisted(db: sqlite3.Connection, store: str, item: PlannedItem) -> None:
    """Choose an item that did not come from the source. It has no split."""
    row = db.execute("INSERT INTO items VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", item[2:]).lastrowid
    insert_chosen(db, [(store, item.rank, item.copy, row)])
