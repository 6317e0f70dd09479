"""A store's index: for each item its id, fingerprint and fields, and its keys and checksums or its reject."""

import json
import sqlite3
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import xxhash

from packline.core.errors import DataError

CHECKSUM_BYTES = 8
ENLARGED, PADDED = 1, 2
# The reason of a good item that was left out as a copy. Its detail is the id of the one that was kept.
DROPPED = "duplicate"
# Conditions that give one row for each item, however many augmented copies it has.
DECODED = f"copy = 0 AND content_hash NOT NULL AND (reason IS NULL OR reason = '{DROPPED}')"
_REJECTED = f"""position IS NULL AND reason != '{DROPPED}' AND NOT EXISTS (SELECT 1 FROM records AS earlier
    WHERE earlier.rank BETWEEN records.rank - records.copy AND records.rank - 1 AND +earlier.position IS NULL)"""

# Ids, fields, keys and details are ASCII JSON, which keeps 7 apart from "7" and holds any file name.
_SCHEMA = """
CREATE TABLE IF NOT EXISTS records (
    rank INTEGER PRIMARY KEY, id TEXT NOT NULL, fingerprint TEXT NOT NULL, fields TEXT NOT NULL,
    position INTEGER UNIQUE, keys TEXT, checksums BLOB, reason TEXT, detail TEXT, copy INTEGER, listed_fields TEXT,
    content_hash TEXT, width INTEGER, height INTEGER, flags INTEGER, orientation INTEGER, thumbnail BLOB);
CREATE INDEX IF NOT EXISTS by_id ON records (id);
CREATE TABLE IF NOT EXISTS closing (key TEXT NOT NULL, checksum BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS texts (id TEXT NOT NULL, text TEXT NOT NULL, image_ids TEXT NOT NULL);
"""


class SourceInfo(NamedTuple):
    """What decoding found out about the source image."""

    content_hash: str | None = None
    width: int = 0
    height: int = 0
    flags: int = 0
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

    @property
    def origin(self) -> SourceInfo:
        return SourceInfo(*self[-len(SourceInfo._fields) :])  # type: ignore[arg-type]

    def entries(self) -> list[tuple[str, bytes]]:
        """Each key of the record, with the checksum of its value."""
        sums = self.checksums or b""
        keys = json.loads(self.keys or "[]")
        return [(key, sums[n * CHECKSUM_BYTES : (n + 1) * CHECKSUM_BYTES]) for n, key in enumerate(keys)]


def checksum(value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(value)


def content_hash(source_bytes: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(source_bytes)


def frozen_uri(path: Path) -> str:
    """Opens a file that no one writes: with no locks, so on any disk and across a fork."""
    return f"file:{quote(bytes(path.absolute()))}?mode=ro&immutable=1"


class Index:
    """Reads an index. A garbled one raises DataError."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._db = sqlite3.connect(frozen_uri(path), uri=True, check_same_thread=False)
        except sqlite3.Error:
            raise self._damaged() from None

    def __del__(self) -> None:
        if hasattr(self, "_db"):
            self._db.close()

    def _damaged(self) -> DataError:
        return DataError(f"The index {self.path} is lost or damaged: pack again to rebuild it.")

    def query(self, sql: str, *values: Any) -> Iterator[Any]:
        try:
            # Not `yield from`, which would close the cursor after the connection.
            for row in self._db.execute(sql, values):  # noqa: UP028
                yield row
        except sqlite3.DatabaseError:
            raise self._damaged() from None

    def value(self, sql: str, *values: Any) -> Any:
        return next(self.query(sql, *values), [None])[0]

    def rows(self, where: str = "1 ORDER BY rank", *values: Any) -> Iterator[IndexRow]:
        return map(IndexRow._make, self.query(f"SELECT * FROM records WHERE {where}", *values))

    def at(self, position: int) -> IndexRow:
        for row in self.rows("position = ?", position):
            return row
        raise self._damaged()

    def between(self, start: int, stop: int) -> Iterator[IndexRow]:
        return self.rows("position >= ? AND position < ? ORDER BY position", start, stop)

    def keys_between(self, start: int, stop: int) -> list[str]:
        sql = """SELECT group_concat(substr(keys, 2, length(keys) - 2)) FROM records
            WHERE position >= ? AND position < ?"""
        keys: list[str] = json.loads(f"[{self.value(sql, start, stop) or ''}]")
        return keys

    def rejects(self) -> Iterator[IndexRow]:
        return self.rows(f"{_REJECTED} ORDER BY rank")

    def count_rejects(self) -> int:
        return int(self.value(f"SELECT count(*) FROM records WHERE {_REJECTED}"))

    def count_dropped(self) -> int:
        sql = "SELECT count(*) FROM records WHERE position IS NULL AND copy = 0 AND reason = ?"
        return int(self.value(sql, DROPPED))

    def closing(self) -> Iterator[tuple[str, bytes]]:
        """The keys that belong to no record, such as `length`, with their checksums."""
        return ((json.loads(key), checksum) for key, checksum in self.query("SELECT * FROM closing"))

    def keys(self) -> Iterator[str]:
        for (keys,) in self.query("SELECT keys FROM records WHERE keys IS NOT NULL"):
            yield from json.loads(keys)
        yield from (key for key, _ in self.closing())


def listed_rejects(indexes: Iterable[Index]) -> Iterator[dict[str, Any]]:
    """As a report has them."""
    for index in indexes:
        for row in index.rejects():
            yield {
                "source": str(json.loads(row.id)),
                "reason": row.reason,
                "detail": json.loads(row.detail or '""'),
            }


def count_reasons(indexes: Iterable[Index]) -> Counter[str]:
    sql = f"SELECT reason FROM records WHERE {_REJECTED}"
    return Counter(reason for index in indexes for (reason,) in index.query(sql))


@contextmanager
def writing_index(path: Path) -> Iterator[sqlite3.Connection]:
    """One transaction on a staged index, on disk when the block ends."""
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"PRAGMA journal_mode = TRUNCATE; BEGIN; {_SCHEMA}")
        with db:
            yield db


def insert_rows(db: sqlite3.Connection, rows: Iterable[IndexRow]) -> None:
    db.executemany(f"INSERT INTO records VALUES ({', '.join('?' * len(IndexRow._fields))})", rows)
