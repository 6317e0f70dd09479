"""The serialize stage, in the one process that writes: add chunks to a staged store, then seal it."""

import itertools
import json
import os
import secrets
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TypedDict

from packline.core.errors import DataError
from packline.dataset.hashing import checksum
from packline.dataset.index import IndexRow, IndexWriter, Shard, open_index_writer
from packline.dataset.stores import IndexedStore
from packline.formats.base import FormatWriter
from packline.formats.containers.base import ContainerWriter
from packline.formats.containers.shards import ShardPlace, split_key
from packline.formats.sharded import ShardWriter
from packline.pipeline.resize.chunk_file import ChunkLost, ItemResult, read_results, read_values
from packline.pipeline.serialize.texts import store_texts
from packline.pipeline.staging import StagingDamaged
from packline.sources.listing import Listing
from packline.storage.disk import file_checksum, sync
from packline.workers.crash_marker import CrashMarker


class SerializeReceipt(TypedDict):
    """The receipt for a store so far. Its nonce makes redoing one chunk redo the later ones."""

    position: int
    nonce: str
    # For a sharded format: the shard that is being filled, and the rank at which it starts.
    shard: int
    shard_records: int
    shard_size: int
    shard_offset: int
    shard_rank: int


def first_receipt(token: str) -> SerializeReceipt:
    return SerializeReceipt(
        position=0, nonce=token, shard=0, shard_records=0, shard_size=0, shard_offset=0, shard_rank=0
    )


@contextmanager
def _open_index(marker: CrashMarker, target: IndexedStore) -> Iterator[IndexWriter]:
    if marker.failed:
        raise StagingDamaged(f"Writing {target.name} killed its process.")
    marker.begin(0, timed=False)
    try:
        with open_index_writer(target.index) as index:
            yield index
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR):
            raise
        raise StagingDamaged(f"The staged index of {target.name} is damaged ({error}).") from None
    except ChunkLost:
        raise
    except DataError as error:
        raise StagingDamaged(str(error)) from None


def add_chunk(
    marker: CrashMarker, target: IndexedStore, pieces: Sequence[tuple[str, str]], before: SerializeReceipt
) -> SerializeReceipt:
    """Cut the store back to where the chunk starts, add its pieces, and sync. Each is its location and checksum."""
    writer, after = target.writer(), before.copy()
    each = ((where, read_results(where, expected)) for where, expected in pieces)
    first = next(each)
    with _open_index(marker, target) as index:
        if (records := index.cut_back(first[1][0].rank)) != before["position"]:
            raise DataError(
                f"The stage holds {records:,} records where it should hold {before['position']:,}."
            )
        if isinstance(writer, ShardWriter):
            for _, results in itertools.chain([first], each):
                index.add(_assign_shards(writer, results, after))
        else:
            with closing(writer.open_container()) as container:
                for where, results in itertools.chain([first], each):
                    index.add(_write_records(writer, container, results, read_values(where, results), after))
                container.commit()
    return {**after, "nonce": secrets.token_hex(8)}


def _make_row(
    result: ItemResult,
    after: SerializeReceipt,
    keys: Sequence[str] = (),
    checksums: bytes = b"",
    offset: int | None = None,
    length: int | None = None,
) -> IndexRow:
    """The result's row in the index. A record takes the next position."""
    item = result.rank, result.id, result.fingerprint, result.fields
    stored = (None, None, None) if result.reason else (after["position"], json.dumps(keys), checksums)
    outcome = result.reason, result.detail, result.copy, result.listed_fields
    after["position"] += not result.reason
    file = *result.origin, result.size, result.stamp
    picture = result.sharpness, result.image_hash, result.source_file
    return IndexRow._make((*item, *stored, *outcome, *file, offset, length, *picture))


def _write_records(
    writer: FormatWriter,
    container: ContainerWriter,
    results: list[ItemResult],
    values: Iterable[list[bytes]],
    after: SerializeReceipt,
) -> Iterator[IndexRow]:
    for result, images in zip(results, values, strict=True):
        if result.reason:
            yield _make_row(result, after)
            continue
        entries = writer.entries(after["position"], result.as_record(images))
        # Most values are the images as they came, whose checksums were just confirmed.
        known = {id(image): bytes.fromhex(own) for image, (_, own) in zip(images, result.values, strict=True)}
        checksums = b"".join([known.get(id(value)) or checksum(value) for _, value in entries])
        length = sum([len(value) for _, value in entries])
        yield _make_row(result, after, container.add(entries), checksums, None, length)


def _assign_shards(
    writer: ShardWriter, results: list[ItemResult], after: SerializeReceipt
) -> Iterator[IndexRow]:
    """Only say where each record goes. Workers write each shard once it is full."""
    cutter = writer.shard_cutter(ShardPlace(after["shard"], after["shard_records"], after["shard_size"]))
    for result in results:
        if result.reason:
            yield _make_row(result, after)
            continue
        ((length, value_checksum),) = result.values
        key = cutter.place(length)
        if cutter.at.number != after["shard"]:
            after["shard_rank"], after["shard_offset"] = result.rank, 0
        yield _make_row(
            result, after, [key], bytes.fromhex(value_checksum), after["shard_offset"], result.encoded_length
        )
        after["shard"], after["shard_records"], after["shard_size"] = cutter.at
        after["shard_offset"] += result.encoded_length


def finalize_store(
    marker: CrashMarker, target: IndexedStore, listing: Listing, items: int, records: int
) -> None:
    """Write the keys that close a store, such as `length`. Doing so twice does no harm."""
    writer = target.writer()
    with _open_index(marker, target) as index:
        if index.count_rows_and_records() != (items, records):
            raise DataError(f"The staged index of {target.name} has lost rows.")
        with closing(writer.open_container()) as container:
            entries = itertools.chain(
                writer.closing_entries(records, store_texts(index, listing, target.split)),
                writer.listing_entries(index.stored_records()),
            )
            index.set_closing(entry for entry in entries if container.add([entry]))
            container.commit()
        index.set_pins(listing.pins(target.name))
        if isinstance(writer, ShardWriter):
            index.set_shards(_list_shards(index, target.path, records))
        has_strays = len(target.open().container) > index.count_keys()
    if has_strays:
        _remove_strays(target)
    for folder, _, _ in os.walk(target.index.parent):
        sync(Path(folder))


def _list_shards(index: IndexWriter, folder: Path, records: int) -> Iterator[Shard]:
    for (start, keys), (stop, _) in itertools.pairwise([*index.first_records(), (records, "")]):
        path = folder / split_key(json.loads(keys)[0])[0]
        if not path.is_file():
            raise DataError(f"Shard {path.name} is lost.")
        yield Shard(path.name, stop - start, path.stat().st_size, file_checksum(path))


def _remove_strays(target: IndexedStore) -> None:
    """A chunk that was written twice may have had more records the first time."""
    strays = set(target.open().container).difference(target.open_index().keys())
    with closing(target.writer().open_container()) as container:
        container.remove(strays)
        container.commit()
