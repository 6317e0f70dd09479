"""The serialize stage, in the one process that writes: add chunks to a staged store, then seal it."""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypedDict

from packline.disk import file_checksum, sync
from packline.errors import DataError
from packline.formats.base import Format, Record
from packline.output.index import Index, Row, checksum, insert_rows, writing_index
from packline.output.locating import Located
from packline.packing.chunk_file import ChunkLost, Result, read_results
from packline.packing.stage import Stage, StageBroken
from packline.packing.texts import keep_texts
from packline.stores.base import StoreWriter
from packline.workers.steps import Steps


class Serialized(TypedDict):
    """The receipt for a stage so far. Its nonce makes redoing one chunk redo the later ones."""

    position: int
    nonce: str


@contextmanager
def _writing(steps: Steps, target: Located) -> Iterator[sqlite3.Connection]:
    assert target.index
    if steps.failed:
        raise StageBroken(f"Writing {target.name} killed its process.")
    steps.begin(0, timed=False)
    try:
        with writing_index(target.index) as db:
            yield db
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise
        raise StageBroken(f"The staged index of {target.name} is damaged ({error}).") from None
    except DataError as error:
        raise StageBroken(str(error)) from None


def _writer_at(db: sqlite3.Connection, form: Format, position: int) -> StoreWriter:
    last = db.execute("SELECT position, keys FROM records ORDER BY position DESC LIMIT 1").fetchone()
    records = 0 if last is None or last[0] is None else last[0] + 1
    if records != position:
        raise DataError(f"The stage holds {records:,} records where it should hold {position:,}.")
    return form.open_writer(json.loads(last[1])[0] if records else None)


def _check_chunk(path: Path, expected: str) -> None:
    if not path.exists() or file_checksum(path) != expected:
        raise ChunkLost(f"The chunk {path} is gone or damaged.")


def add_chunk(
    steps: Steps, target: Located, path: Path, expected: str, start: int, position: int
) -> Serialized:
    """Cut the stage back to where the chunk starts, write the chunk, and sync."""
    _check_chunk(path, expected)
    form = target.open()
    with _writing(steps, target) as db, path.open("rb") as file:
        db.execute("DELETE FROM records WHERE rank >= ?", (start,))
        with closing(_writer_at(db, form, position)) as writer:
            rows = []
            for result in read_results(file):
                rows.append(_add(form, writer, result, position))
                position += result.reason is None
            writer.commit()
        insert_rows(db, rows)
    return Serialized(position=position, nonce=secrets.token_hex(8))


def _add(form: Format, writer: StoreWriter, result: Result, position: int) -> Row:
    item = (result.rank, result.id, result.fingerprint, result.fields)
    if result.reason:
        return Row(*item, None, None, None, result.reason, result.detail, *result.origin)
    entries = form.entries(position, Record(json.loads(result.id), result.images, json.loads(result.fields)))
    checksums = b"".join(checksum(value) for _, value in entries)
    return Row(*item, position, json.dumps(writer.add(entries)), checksums, None, None, *result.origin)


def seal(steps: Steps, stage: Stage, records: int) -> None:
    """Write the keys that close a store, such as `length`. Doing so twice does no harm."""
    target = stage.located
    form = target.open()
    with _writing(steps, target) as db:
        if db.execute("SELECT count(*), count(position) FROM records").fetchone() != (stage.items, records):
            raise DataError(f"The staged index of {stage.name} has lost rows.")
        db.execute("DELETE FROM closing")
        with closing(_writer_at(db, form, records)) as writer:
            for key, value in form.closing_entries(records, keep_texts(db, stage)):
                writer.add([(key, value)])
                db.execute("INSERT INTO closing VALUES (?, ?)", (json.dumps(key), checksum(value)))
            writer.commit()
        (keys,) = db.execute(
            "SELECT total(length(checksums)) / 8 + (SELECT count(*) FROM closing) FROM records"
        ).fetchone()
        found = len(form.open_store())
    if found > keys:
        _remove_strays(target)
    for folder, _, _ in os.walk(stage.folder.path):
        sync(Path(folder))


def _remove_strays(target: Located) -> None:
    """A chunk that was written twice may have had more records the first time."""
    assert target.index
    index, form = Index(target.index), target.open()
    strays = set(form.open_store()).difference(index.keys())
    last = next(index.rows("position IS NOT NULL ORDER BY position DESC LIMIT 1"), None)
    with closing(form.open_writer(last.entries()[0][0] if last else None)) as writer:
        writer.remove(strays)
        writer.commit()
