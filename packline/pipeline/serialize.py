"""The serialize stage, in the one process that writes: add chunks to a staged store, then seal it.

The writer is given no recipe, as loading pydantic would triple the time it takes to start.
"""

import json
import os
import secrets
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypedDict

from packline.core.errors import DataError
from packline.dataset.index import Index, IndexRow, checksum, insert_rows, writing_index
from packline.dataset.stores import StoreRef
from packline.formats.base import Format
from packline.formats.containers.shards import ShardPlace
from packline.pipeline.chunk_file import ItemResult, read_results, read_values
from packline.pipeline.staging import StagedStore, StagingBroken
from packline.pipeline.texts import keep_texts
from packline.sources.listing import Listing
from packline.storage.disk import sync
from packline.workers.crash_marker import CrashMarker


class Serialized(TypedDict):
    """The receipt for a stage so far. Its nonce makes redoing one chunk redo the later ones."""

    position: int
    nonce: str
    # For a sharded format: the shard that is being filled, and the rank at which it starts.
    shard: int
    shard_records: int
    shard_size: int
    shard_rank: int


def first_receipt(stage: StagedStore) -> Serialized:
    token = stage.note.entry.token
    return Serialized(position=0, nonce=token, shard=0, shard_records=0, shard_size=0, shard_rank=0)


@contextmanager
def _writing(marker: CrashMarker, target: StoreRef) -> Iterator[sqlite3.Connection]:
    assert target.index
    if marker.failed:
        raise StagingBroken(f"Writing {target.name} killed its process.")
    marker.begin(0, timed=False)
    try:
        with writing_index(target.index) as db:
            yield db
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise
        raise StagingBroken(f"The staged index of {target.name} is damaged ({error}).") from None
    except DataError as error:
        raise StagingBroken(str(error)) from None


def add_chunk(
    marker: CrashMarker, target: StoreRef, place: str, expected: str, before: Serialized
) -> Serialized:
    """Cut the stage back to where the chunk starts, add the chunk, and sync."""
    form, results, after = target.open(), read_results(place, expected), before.copy()
    values = [] if form.is_sharded() else read_values(place, results)
    with _writing(marker, target) as db:
        db.execute("DELETE FROM records WHERE rank >= ?", (results[0].rank,))
        (records,) = db.execute("SELECT coalesce(max(position) + 1, 0) FROM records").fetchone()
        if records != before["position"]:
            raise DataError(
                f"The stage holds {records:,} records where it should hold {before['position']:,}."
            )
        insert_rows(
            db, _placed(form, results, after) if form.is_sharded() else _written(form, results, values, after)
        )
    return {**after, "nonce": secrets.token_hex(8)}


def _row(result: ItemResult, after: Serialized, keys: Sequence[str] = (), checksums: bytes = b"") -> IndexRow:
    """The result's row in the index. A record takes the next position."""
    item = (result.rank, result.id, result.fingerprint, result.fields)
    rest = (result.reason, result.detail, result.copy, result.listed_fields, *result.origin)
    if result.reason:
        return IndexRow._make((*item, None, None, None, *rest))
    after["position"] += 1
    return IndexRow._make((*item, after["position"] - 1, json.dumps(keys), checksums, *rest))


def _written(
    form: Format, results: list[ItemResult], values: list[list[bytes]], after: Serialized
) -> Iterator[IndexRow]:
    with closing(form.open_writer()) as writer:
        for result, images in zip(results, values, strict=True):
            if result.reason:
                yield _row(result, after)
                continue
            entries = form.entries(after["position"], result.as_record(images))
            yield _row(result, after, writer.add(entries), b"".join(checksum(value) for _, value in entries))
        writer.commit()


def _placed(form: Format, results: list[ItemResult], after: Serialized) -> Iterator[IndexRow]:
    """Only say where each record goes. Workers write each shard once it is full."""
    cutter = form.shard_cutter(ShardPlace(after["shard"], after["shard_records"], after["shard_size"]))
    for result in results:
        if result.reason:
            yield _row(result, after)
            continue
        ((length, value_checksum),) = result.values
        yield _row(result, after, [cutter.place(length)], bytes.fromhex(value_checksum))
        if cutter.at.number != after["shard"]:
            after["shard_rank"] = result.rank
        after["shard"], after["shard_records"], after["shard_size"] = cutter.at


def seal(marker: CrashMarker, target: StoreRef, listing: Listing, items: int, records: int) -> None:
    """Write the keys that close a store, such as `length`. Doing so twice does no harm."""
    assert target.entry and target.index
    form = target.open()
    with _writing(marker, target) as db:
        if db.execute("SELECT count(*), count(position) FROM records").fetchone() != (items, records):
            raise DataError(f"The staged index of {target.name} has lost rows.")
        db.execute("DELETE FROM closing")
        with closing(form.open_writer()) as writer:
            for key, value in form.closing_entries(records, keep_texts(db, listing, target.entry.split)):
                writer.add([(key, value)])
                db.execute("INSERT INTO closing VALUES (?, ?)", (json.dumps(key), checksum(value)))
            writer.commit()
        (keys,) = db.execute(
            "SELECT total(length(checksums)) / 8 + (SELECT count(*) FROM closing) FROM records"
        ).fetchone()
        found = len(form.open_container())
    if found > keys:
        _remove_strays(target)
    for folder, _, _ in os.walk(target.index.parent):
        sync(Path(folder))


def _remove_strays(target: StoreRef) -> None:
    """A chunk that was written twice may have had more records the first time."""
    assert target.index
    index, form = Index(target.index), target.open()
    strays = set(form.open_container()).difference(index.keys())
    with closing(form.open_writer()) as writer:
        writer.remove(strays)
        writer.commit()
