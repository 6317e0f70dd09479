"""A store's index: each item's id, fingerprint and fields, and its keys or its reject. All its SQL is here."""

import itertools
import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from packline.core.errors import DataError
from packline.core.items import Id, StoredRecord, Text
from packline.core.links import LINKED, URL_FIELD
from packline.core.schema import FOLD, Schema
from packline.dataset.hashing import CHECKSUM_BYTES, checksum
from packline.dataset.upgrade import upgrade_index

# The reason of a good item that was left out as a copy. Its detail is the id of the one that was kept.
DROPPED = "duplicate"
# The reason of one that the recipe leaves out. Neither is a reject.
EXCLUDED = "excluded"
# Nor is one whose URL gave no picture. Its detail is a `Failure`.
UNAVAILABLE = "unavailable"
NO_REJECTS = (DROPPED, EXCLUDED, UNAVAILABLE)

# Conditions that give one row for each item, however many augmented copies it has.
_PACKED = "+position NOT NULL AND copy = 0"
_DECODED = f"copy = 0 AND content_hash NOT NULL AND (reason IS NULL OR reason = '{DROPPED}')"
_REJECTED = f"""position IS NULL AND reason NOT IN {NO_REJECTS}
    AND NOT EXISTS (SELECT 1 FROM records AS earlier
    WHERE earlier.rank BETWEEN records.rank - records.copy AND records.rank - 1 AND +earlier.position IS NULL)"""
# What each filter with a threshold goes by.
_MEASURES = {
    "min_size": "min(width, height)",
    "max_aspect": "1.0 * max(width, height) / min(width, height)",
    "min_sharpness": "sharpness",
}
_ITEMS = f"""SELECT id, content_hash AS content, coalesce(listed_fields, fields) AS fields, fingerprint
    FROM {{}}.records WHERE {_PACKED}"""
_CHANGES = f"""WITH old AS MATERIALIZED ({_ITEMS.format("before")}), new AS MATERIALIZED ({_ITEMS.format("main")}),
    gone AS MATERIALIZED (SELECT *, row_number() OVER (PARTITION BY content ORDER BY id) AS turn
        FROM old WHERE id NOT IN (SELECT id FROM new)),
    came AS MATERIALIZED (SELECT *, row_number() OVER (PARTITION BY content ORDER BY id) AS turn
        FROM new WHERE id NOT IN (SELECT id FROM old))
    SELECT 'replaced', id FROM new JOIN old USING (id)
        WHERE coalesce(new.content != old.content, new.fingerprint != old.fingerprint)
    UNION ALL SELECT 'relabelled', id FROM new JOIN old USING (id, content) WHERE new.fields != old.fields
    UNION ALL SELECT CASE WHEN gone.id IS NULL THEN 'added' WHEN gone.fields = came.fields THEN 'renamed'
        ELSE 'relabelled' END, came.id FROM came LEFT JOIN gone USING (content, turn)
    UNION ALL SELECT CASE WHEN gone.id IN (SELECT id FROM main.records WHERE reason IN ('{DROPPED}', '{EXCLUDED}'))
        THEN 'excluded' ELSE 'removed' END, gone.id
        FROM gone LEFT JOIN came USING (content, turn) WHERE came.id IS NULL"""

# Ids, fields, keys and details are ASCII JSON, which keeps 7 apart from "7" and holds any file name.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    rank INTEGER PRIMARY KEY, id TEXT NOT NULL, fingerprint TEXT NOT NULL, fields TEXT NOT NULL,
    position INTEGER UNIQUE, keys TEXT, checksums BLOB, reason TEXT, detail TEXT, copy INTEGER, listed_fields TEXT,
    content_hash TEXT, width INTEGER, height INTEGER, flags INTEGER, orientation INTEGER, thumbnail BLOB,
    size INTEGER, stamp TEXT, offset INTEGER, length INTEGER, sharpness REAL, image_hash TEXT,
    source_file TEXT);
CREATE INDEX IF NOT EXISTS by_id ON records (id);
CREATE TABLE IF NOT EXISTS closing (key TEXT NOT NULL, checksum BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS texts (id TEXT NOT NULL, text TEXT NOT NULL, image_ids TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS shards (name TEXT NOT NULL, records INTEGER, size INTEGER, checksum TEXT);
CREATE TABLE IF NOT EXISTS pins (id TEXT PRIMARY KEY ON CONFLICT IGNORE, pin TEXT NOT NULL);
"""


class SourceInfo(NamedTuple):
    """What decoding found out about the source image."""

    content_hash: str | None = None
    width: int = 0
    height: int = 0
    flags: int = 0  # bits of Finding
    orientation: int = 1
    thumbnail: bytes | None = None


class IndexRow(NamedTuple):
    rank: int
    id: str
    fingerprint: str
    fields: str
    position: int | None
    keys: str | None
    checksums: bytes | None
    reason: str | None
    detail: str | None
    copy: int
    listed_fields: str | None  # as the source gave them, where they are not `fields`
    content_hash: str | None
    width: int
    height: int
    flags: int
    orientation: int
    thumbnail: bytes | None
    # A new column goes last. In an upgraded index it is None.
    size: int | None = None  # of the source's bytes
    stamp: str | None = None
    offset: int | None = None  # in its shard
    length: int | None = None  # in its shard, or else of all its values
    sharpness: float | None = None  # where a filter has asked for it
    image_hash: str | None = None
    source_file: str | None = None  # where that is not the id

    @property
    def origin(self) -> SourceInfo:
        return SourceInfo(
            self.content_hash, self.width, self.height, self.flags, self.orientation, self.thumbnail
        )

    @property
    def as_listed(self) -> str:
        return self.listed_fields or self.fields

    def name_source_file(self) -> str:
        return str(json.loads(self.source_file or self.id))

    def entries(self) -> list[tuple[str, bytes]]:
        """Each key of the record, with the checksum of its value."""
        sums = self.checksums or b""
        keys = json.loads(self.keys or "[]")
        return [(key, sums[n * CHECKSUM_BYTES : (n + 1) * CHECKSUM_BYTES]) for n, key in enumerate(keys)]


class Shard(NamedTuple):
    name: str
    records: int
    size: int
    checksum: str


_COLUMNS = len(IndexRow._fields)


def make_read_only_uri(path: Path) -> str:
    """Opens a file that no one writes: with no locks, so on any disk and across a fork."""
    return f"file:{quote(bytes(path.absolute()))}?mode=ro&immutable=1"


class Index:
    """Reads an index. A garbled one raises DataError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._db = sqlite3.connect(make_read_only_uri(path), uri=True, check_same_thread=False)
            upgrade_index(self._db, IndexRow._fields)
        except sqlite3.Error:
            raise self._damaged() from None

    def __del__(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()

    def _damaged(self) -> DataError:
        return DataError(f"The index {self.path} is lost or damaged: pack again to rebuild it.")

    def _query(self, sql: str, *values: Any) -> Iterator[Any]:
        try:
            # Not `yield from`, which would close the cursor after the connection.
            for row in self._db.execute(sql, values):  # noqa: UP028
                yield row
        except sqlite3.DatabaseError:
            raise self._damaged() from None

    def _count(self, where: str, *values: Any) -> int:
        return int(next(self._query(f"SELECT count(*) FROM records WHERE {where}", *values))[0])

    def _rows(self, where: str, *values: Any) -> Iterator[IndexRow]:
        return map(IndexRow._make, self._query(f"SELECT * FROM records WHERE {where}", *values))

    # Rows

    def rows(self) -> Iterator[IndexRow]:
        return self._rows("1 ORDER BY rank")

    def rows_of(self, item_id: str, copy: int = 0) -> Iterator[IndexRow]:
        return self._rows("id = ? AND copy = ?", item_id, copy)

    def _row(self, where: str, value: int) -> IndexRow:
        for row in self._rows(where, value):
            return row
        raise self._damaged()

    def at(self, position: int) -> IndexRow:
        return self._row("position = ?", position)

    def at_rank(self, rank: int) -> IndexRow:
        return self._row("rank = ?", rank)

    def between(self, start: int, stop: int) -> Iterator[IndexRow]:
        return self._rows("position >= ? AND position < ? ORDER BY position", start, stop)

    def rejects(self) -> Iterator[IndexRow]:
        return self._rows(f"{_REJECTED} ORDER BY rank")

    def flagged(self, flag: int) -> Iterator[IndexRow]:
        return self._rows(f"{_PACKED} AND flags & ? ORDER BY rank", int(flag))

    def dropped(self) -> Iterator[IndexRow]:
        return self._rows("position IS NULL AND reason = ?", DROPPED)

    # Counts

    def count_rows(self) -> int:
        return self._count("1")

    def count_rejects(self) -> int:
        return self._count(_REJECTED)

    def count_left_out(self, reason: str) -> int:
        return self._count("position IS NULL AND copy = 0 AND reason = ?", reason)

    def count_objects(self, boxes: str) -> tuple[int, int]:
        """How many objects the source gave for the records, and how many those have. `boxes` names their field."""
        sql = """SELECT total(json_array_length(coalesce(listed_fields, fields), ?1)),
            total(json_array_length(fields, ?1)) FROM records WHERE position NOT NULL"""
        listed, kept = next(self._query(sql, f'$."{boxes}"'))
        return int(listed), int(kept)

    def count_excluded(self) -> Counter[str]:
        """By the filter or the step."""
        sql = "SELECT detail, count(*) FROM records WHERE position IS NULL AND copy = 0 AND reason = ? GROUP BY detail"
        return Counter({json.loads(by): count for by, count in self._query(sql, EXCLUDED)})

    def list_measures(self, by: str) -> Iterator[tuple[float | None, int, bool]]:
        """What a filter measured of each item that it excluded or that was kept: also its rank, and which it was."""
        measure = _MEASURES.get(by, "NULL")
        sql = f"""SELECT {measure}, rank, position NOT NULL FROM records WHERE copy = 0
            AND (position NOT NULL AND {measure} NOT NULL OR position IS NULL AND reason = ? AND detail = ?)"""
        return self._query(sql, EXCLUDED, json.dumps(by))

    def changes_since(self, before: "Index") -> Iterator[tuple[str, str]]:
        """What became of each record that differs, with its id. A file that moved is known by its bytes."""
        self._db.execute("ATTACH ? AS before", (make_read_only_uri(before.path),))
        try:
            yield from self._query(_CHANGES)
        finally:
            self._db.execute("DETACH before")

    def count_reasons(self) -> Counter[str]:
        return Counter(reason for (reason,) in self._query(f"SELECT reason FROM records WHERE {_REJECTED}"))

    def count_flags(self) -> Counter[int]:
        """How many of the items that became records have each set of flags."""
        return Counter(
            dict(self._query(f"SELECT flags, count(*) FROM records WHERE {_PACKED} GROUP BY flags"))
        )

    def count_sizes(self) -> Iterator[tuple[int, int, int]]:
        """Each width and height among the originals, and how many have it."""
        return self._query(
            f"SELECT width, height, count(*) FROM records WHERE {_PACKED} GROUP BY width, height"
        )

    # Columns

    def packed_files(self) -> Iterator[tuple[str, str | None]]:
        """The id and content hash of each record."""
        return self._query("SELECT id, content_hash FROM records WHERE position NOT NULL")

    def packed_fields(self, without: Sequence[str] = ()) -> Iterator[tuple[dict[str, Any], int]]:
        """The fields of the items that became records, each with the number of neighbours that share them."""
        paths = [f'$."{name}"' for name in without]
        column = f"json_remove(fields{', ?' * len(paths)})" if paths else "fields"
        for (fields,), same in itertools.groupby(
            self._query(f"SELECT {column} FROM records WHERE {_PACKED}", *paths)
        ):
            yield json.loads(fields), sum(1 for _ in same)

    def list_classes(self, schema: Schema) -> list[tuple[Id, str]]:
        """Return each label that the records have, with its name."""
        records = self.packed_fields(schema.polygons) if schema.has_classes else ()
        return list({pair: None for fields, _ in records for pair in schema.classes_in(fields)})

    def list_places(self) -> Iterator[tuple[str, int | None]]:
        """The id and fold of every item, whether or not it became a record."""
        return self._query(f"SELECT id, json_extract(fields, '$.{FOLD}') FROM records WHERE copy = 0")

    def list_values(self, field: str) -> Iterator[Any]:
        """Each record's value of a field, in order. It is None where a record lacks it."""
        sql = "SELECT json_quote(json_extract(fields, ?)) FROM records WHERE position NOT NULL ORDER BY position"
        return (json.loads(value) for (value,) in self._query(sql, f'$."{field}"'))

    def pictures(self) -> Iterator[tuple[str, int, int, bytes | None]]:
        """The content hash, width, height and thumbnail of each item that decoded."""
        return self._query(
            f"SELECT content_hash, width, height, thumbnail FROM records WHERE {_DECODED} ORDER BY rank"
        )

    def picture_places(self) -> Iterator[tuple[int, str, int | None]]:
        """The rank, id and position of the same items."""
        return self._query(f"SELECT rank, id, position FROM records WHERE {_DECODED} ORDER BY rank")

    def files(self) -> Iterator[tuple[str, str, str | None, int | None, str]]:
        """The id, fingerprint, stamp, size and content hash of each item whose bytes were read."""
        columns = "id, fingerprint, stamp, size, content_hash"
        return self._query(f"SELECT {columns} FROM records WHERE copy = 0 AND content_hash NOT NULL")

    def has_links(self) -> bool:
        return any(self._query(f"SELECT 1 FROM records WHERE fingerprint GLOB '{LINKED}*' LIMIT 1"))

    def list_outcomes(self) -> Iterator[tuple[str, str, str | None, str | None, str | None]]:
        """The id, fingerprint, reason, detail and content hash of each item."""
        return self._query("SELECT id, fingerprint, reason, detail, content_hash FROM records WHERE copy = 0")

    def list_urls(
        self, reason: str | None = None
    ) -> Iterator[tuple[str, str, int | None, str | None, str | None, int, int]]:
        """The id, URL, position, reason, detail, width and height of each item, or of those with a reason."""
        url = f"json_quote(json_extract(coalesce(listed_fields, fields), '$.{URL_FIELD}'))"
        sql = f"SELECT id, {url}, position, reason, detail, width, height FROM records WHERE copy = 0"
        return self._query(f"{sql} AND (?1 IS NULL OR reason = ?1) ORDER BY rank", reason)

    def keys_between(self, start: int, stop: int) -> list[str]:
        sql = "SELECT group_concat(keys) FROM records WHERE position >= ? AND position < ?"
        (lists,) = next(self._query(sql, start, stop))
        return list(itertools.chain.from_iterable(json.loads(f"[{lists or ''}]")))

    def keys(self) -> Iterator[str]:
        for (keys,) in self._query("SELECT keys FROM records WHERE keys IS NOT NULL"):
            yield from json.loads(keys)
        yield from (key for key, _ in self.closing())

    # The other tables

    def closing(self) -> Iterator[tuple[str, bytes]]:
        """The keys that belong to no record, such as `length`, with their checksums."""
        return ((json.loads(key), checksum) for key, checksum in self._query("SELECT * FROM closing"))

    def texts(self) -> Iterator[Text]:
        return map(_as_text, self._query("SELECT * FROM texts ORDER BY rowid"))

    def pins(self) -> Iterator[tuple[str, str]]:
        """The ids of files that have moved, each with what it is still split by."""
        return self._query("SELECT * FROM pins ORDER BY rowid")

    def pin_of(self, item_id: str) -> str | None:
        return next((pin for (pin,) in self._query("SELECT pin FROM pins WHERE id = ?", item_id)), None)

    def shards(self) -> Iterator[Shard]:
        return map(Shard._make, self._query("SELECT * FROM shards ORDER BY rowid"))


def _as_text(row: Iterable[str]) -> Text:
    text_id, text, image_ids = map(json.loads, row)
    return Text(None, text_id, text, tuple(image_ids))


class IndexWriter:
    """One transaction on a staged index."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def cut_back(self, rank: int) -> int:
        """Delete the rows from this rank on, and return how many records are left."""
        self._db.execute("DELETE FROM records WHERE rank >= ?", (rank,))
        return int(self._db.execute("SELECT coalesce(max(position) + 1, 0) FROM records").fetchone()[0])

    def add(self, rows: Iterable[IndexRow]) -> None:
        self._db.executemany(f"INSERT INTO records VALUES ({', '.join('?' * _COLUMNS)})", rows)

    def count_rows_and_records(self) -> tuple[int, int]:
        rows, records = self._db.execute("SELECT count(*), count(position) FROM records").fetchone()
        return rows, records

    def count_keys(self) -> int:
        sql = f"SELECT total(length(checksums)) / {CHECKSUM_BYTES} + (SELECT count(*) FROM closing) FROM records"
        return int(self._db.execute(sql).fetchone()[0])

    def first_among(self, *ids: str) -> tuple[str, int | None] | None:
        """The id and position of a row with one of these ids: of a record, if there is one."""
        sql = f"SELECT id, position FROM records WHERE id IN ({', '.join('?' * len(ids))}) ORDER BY position IS NULL"
        found: tuple[str, int | None] | None = self._db.execute(sql, ids).fetchone()
        return found

    def ids_and_fields(self) -> Iterator[tuple[str, str]]:
        return self._db.execute("SELECT id, fields FROM records WHERE position >= 0 ORDER BY position")

    def stored_records(self) -> Iterator[StoredRecord]:
        for row in self._db.execute(
            "SELECT id, keys, fields FROM records WHERE position >= 0 ORDER BY position"
        ):
            yield StoredRecord._make(map(json.loads, row))

    def first_records(self) -> Iterator[tuple[int, str]]:
        """The position and keys of the record that begins each shard."""
        return self._db.execute("SELECT position, keys FROM records WHERE offset = 0 ORDER BY position")

    def texts(self) -> Iterator[Text]:
        return map(_as_text, self._db.execute("SELECT * FROM texts"))

    def set_texts(self, texts: Iterable[Text]) -> int:
        return self._refill(
            "texts", 3, ([*map(json.dumps, (one.id, one.text, one.image_ids))] for one in texts)
        )

    def set_closing(self, entries: Iterable[tuple[str, bytes]]) -> None:
        self._refill("closing", 2, ((json.dumps(key), checksum(value)) for key, value in entries))

    def set_pins(self, pins: Iterable[tuple[str, str]]) -> None:
        self._refill("pins", 2, pins)

    def set_shards(self, shards: Iterable[Shard]) -> None:
        self._refill("shards", len(Shard._fields), shards)

    def _refill(self, table: str, columns: int, rows: Iterable[Sequence[Any]]) -> int:
        self._db.execute(f"DELETE FROM {table}")
        return self._db.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * columns)})", rows).rowcount


@contextmanager
def open_index_writer(path: Path) -> Iterator[IndexWriter]:
    """What the block writes is on disk when it ends."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode = TRUNCATE; BEGIN; {_SCHEMA}")
        with db:
            yield IndexWriter(db)


def recover_index(path: Path) -> None:
    """Roll back a transaction that a kill cut short."""
    with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as db:
        db.execute("SELECT 1 FROM records LIMIT 1")
