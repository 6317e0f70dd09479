"""TFRecord shards in a folder. A record's key is `<shard>:<number within it>`; a plain file's is its name."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from packline.disk import sync
from packline.errors import DataError
from packline.stores.base import Entry
from packline.stores.files import FileStore
from packline.stores.tfrecord_frames import OVERHEAD, frame, frame_offsets, read_frame

SHARD_BYTES = 128 << 20
# The key to give `ShardWriter.add` for a record, which the writer then numbers.
NEXT_RECORD = ""


def split_key(key: str) -> tuple[str, int | None]:
    shard, colon, number = key.rpartition(":")
    return (shard, int(number)) if colon and number.isdecimal() else (key, None)


class ShardStore:
    def __init__(self, folder: Path, is_shard: Callable[[str], bool], plain_files: Sequence[str]) -> None:
        self._files = FileStore(folder)
        self._is_shard = is_shard
        self._plain_files = plain_files
        self._offsets: dict[str, tuple[Sequence[int], bool]] = {}

    def shards(self) -> list[str]:
        return sorted(filter(self._is_shard, self._files), key=lambda name: (len(name), name))

    def records_in(self, shard: str) -> int:
        """Bytes after the last whole record count as one more, which is then found missing."""
        offsets, has_rest = self._offsets_of(shard)
        return len(offsets) - 1 + has_rest

    def __iter__(self) -> Iterator[str]:
        for shard in self.shards():
            # An empty shard counts too, so that it is seen.
            yield from (f"{shard}:{number}" for number in range(self.records_in(shard) or 1))
        yield from (name for name in self._plain_files if name in self._files)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, key: str) -> bool:
        shard, number = split_key(key)
        return key in self._files if number is None else number < len(self._offsets_of(shard)[0]) - 1

    def get(self, key: str) -> bytes | None:
        shard, number = split_key(key)
        if number is None:
            return self._files.get(key)
        if key not in self:
            return None
        with self._opened(shard) as descriptor:
            return read_frame(descriptor, self._offsets_of(shard)[0][number])

    def _offsets_of(self, shard: str) -> tuple[Sequence[int], bool]:
        if shard not in self._offsets:
            if shard not in self._files:
                return [0], False
            with self._opened(shard) as descriptor:
                offsets = frame_offsets(descriptor)
                self._offsets[shard] = offsets, offsets[-1] < os.fstat(descriptor).st_size
        return self._offsets[shard]

    @contextmanager
    def _opened(self, shard: str) -> Iterator[int]:
        descriptor = self._files.open(shard)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


class ShardWriter:
    """Goes on after the record `last_key`, and drops whatever follows it.

    Where a shard ends depends on the records alone, so every run of a pack writes the same files.
    """

    def __init__(self, folder: Path, name: str, shard_records: int | None, last_key: str | None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._name = name
        self._shard_records = shard_records
        self._file: BinaryIO | None = None
        self._shard, self._records = -1, 0
        if last_key is not None:
            self._go_on_after(last_key)
        for later in folder.glob("*.tfr"):
            if self._number_of(later.name) > self._shard:
                later.unlink()

    def add(self, entries: Iterable[Entry]) -> list[str]:
        keys = []
        for key, value in entries:
            if key == NEXT_RECORD:
                keys.append(self._append(value))
            else:
                (self._folder / key).write_bytes(value)
                sync(self._folder / key)
                keys.append(key)
        return keys

    def remove(self, keys: Iterable[str]) -> None:
        """Nothing is left to do: opening the writer has cut the shards back."""

    def commit(self) -> None:
        if self._file:
            self._file.flush()
            os.fsync(self._file.fileno())
        sync(self._folder)

    def close(self) -> None:
        if self._file:
            self._file.close()

    @staticmethod
    def _number_of(shard: str) -> int:
        return int(shard.removesuffix(".tfr").rpartition("-")[2])

    def _go_on_after(self, key: str) -> None:
        shard, number = split_key(key)
        assert number is not None
        self._file = (self._folder / shard).open("a+b")
        offsets = frame_offsets(self._file.fileno())
        if len(offsets) < number + 2:
            raise DataError(f"{self._folder / shard} has lost records.")
        self._file.truncate(offsets[number + 1])
        self._file.seek(0, os.SEEK_END)
        self._shard, self._records = self._number_of(shard), number + 1

    def _is_full(self, file: BinaryIO, more_bytes: int) -> bool:
        if self._shard_records:
            return self._records >= self._shard_records
        return file.tell() + more_bytes + OVERHEAD > SHARD_BYTES

    def _append(self, value: bytes) -> str:
        if self._file is None or self._is_full(self._file, len(value)):
            self.commit()
            self.close()
            self._shard, self._records = self._shard + 1, 0
            self._file = (self._folder / f"{self._name}-{self._shard:03d}.tfr").open("wb")
        self._file.write(frame(value))
        self._records += 1
        return f"{self._name}-{self._shard:03d}.tfr:{self._records - 1}"
