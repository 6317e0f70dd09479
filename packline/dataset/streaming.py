"""The records of a sharded store in object storage, read through the machine's cache of shards."""

import os
import tempfile
from collections import deque
from collections.abc import Collection
from pathlib import Path
from typing import cast

from packline.core.errors import DataError
from packline.core.threads import thread_for_each
from packline.dataset.hashing import checksum
from packline.dataset.index import IndexRow, Shard
from packline.dataset.records import Records
from packline.dataset.stores import IndexedStore
from packline.formats.containers.shards import ShardCodec, split_key
from packline.formats.sharded import ShardWriter
from packline.storage.backend import PART_BYTES, get_storage, split_range
from packline.storage.disk import file_checksum
from packline.storage.file_cache import FileCache

_TRIES = 3
_DOWNLOAD_THREADS = 4
_MISSES_IN_A_ROW = 3


def can_stream(store: IndexedStore) -> bool:
    """Streaming needs the offsets of records, which Parquet and an upgraded index lack."""
    is_framed = isinstance(writer := store.writer(), ShardWriter) and isinstance(
        writer.shard_format, ShardCodec
    )
    return is_framed and store.has_whole_index() and any(store.open_index().shards())


class StreamedRecords(Records):
    """Reads records from cached shards. If a shard is not in the cache, its records are fetched one at a time."""

    def __init__(self, store: IndexedStore, url: str, cache: FileCache) -> None:
        self.store, self.url, self.cache = store, url, cache
        self.format, self.entry, self.count = store.open(), store.entry, store.entry.records
        self.index = store.open_index()
        self.shards = {shard.name: shard for shard in self.index.shards()}
        # A loader turns this off, because it prefetches the shards itself.
        self.fetches_shards = True
        self._all_shards_fit = sum(shard.size for shard in self.shards.values()) <= cache.limit
        self._codec = cast(ShardCodec, cast(ShardWriter, store.writer()).shard_format)
        self._misses: deque[str] = deque(maxlen=_MISSES_IN_A_ROW)

    def checked_image(self, row: IndexRow, size: int) -> bytes:
        ((key, expected),) = row.entries()
        shard, start = self.shards[split_key(key)[0]], row.offset or 0
        span = range(start, start + (row.length or 0))
        for _ in range(_TRIES):
            descriptor = self._open_cached(shard)
            value = self._fetch_record(shard, span) if descriptor is None else self._read(descriptor, span)
            if value is not None and checksum(value) == expected:
                return self.format.picture([value])
            if descriptor is not None:
                self.cache.discard(shard.checksum)
                self.fetch(shard)
        raise self._mismatch_error(shard)

    def _open_cached(self, shard: Shard) -> int | None:
        if (descriptor := self.cache.open(shard.checksum)) is not None or not self.fetches_shards:
            return descriptor
        self._misses.append(shard.name)
        if self._all_shards_fit or self._misses.count(shard.name) == _MISSES_IN_A_ROW:
            self.fetch(shard)
        return self.cache.open(shard.checksum)

    def _read(self, descriptor: int, span: range) -> bytes | None:
        """Read one record and close the descriptor. None means that the bytes are damaged."""
        try:
            return self._codec.read(descriptor, span.start, span.stop)
        except DataError:
            return None
        finally:
            os.close(descriptor)

    def _fetch_record(self, shard: Shard, span: range) -> bytes | None:
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(self._download(shard, span))
            return self._read(os.dup(file.fileno()), range(len(span)))

    def _download(self, shard: Shard, span: range) -> bytes:
        try:
            return get_storage(self.url).read(f"{self.url}/{shard.name}", span)
        except FileNotFoundError:
            raise DataError(
                f"{self.url}/{shard.name} is gone: "
                "open the output again if it was packed again, or else run `packline repair`."
            ) from None

    def fetch(self, shard: Shard, keep: Collection[str] = ()) -> None:
        """Download a shard into the cache, without evicting those whose checksums are in `keep`."""

        def fill(draft: Path) -> None:
            with draft.open("r+b") as file:
                for _ in range(_TRIES):
                    thread_for_each(
                        lambda span: os.pwrite(file.fileno(), self._download(shard, span), span.start),
                        split_range(shard.size, PART_BYTES),
                        _DOWNLOAD_THREADS,
                    )
                    if file_checksum(draft) == shard.checksum:
                        return
            raise self._mismatch_error(shard)

        self.cache.fetch(shard.checksum, shard.size, fill, keep)

    def _mismatch_error(self, shard: Shard) -> DataError:
        return DataError(
            f"{self.url}/{shard.name} is not the shard that was opened: "
            "open the output again if it was packed again, or else run `packline repair`."
        )
