"""Shards in a folder. A record's key is `<shard>:<number within it>`; a plain file's is its name."""

import itertools
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, ClassVar, NamedTuple

from packline.core.errors import DataError
from packline.formats.containers.base import Container
from packline.formats.containers.files import FileContainer, FileWriter
from packline.formats.shard_names import in_order
from packline.storage.compressed import is_compressed, unpacked_copy

SHARD_BYTES = 128 << 20
HEAD_BYTES = 512


def split_key(key: str) -> tuple[str, int | None]:
    shard, colon, number = key.rpartition(":")
    return (shard, int(number)) if colon and number.isdecimal() else (key, None)


class ShardFormat(ABC):
    """What it takes to cut records into one kind of shard."""

    overhead: ClassVar[int]  # about how many bytes a record takes besides its value

    @abstractmethod
    def file_name(self, name: str, number: int) -> str: ...

    @abstractmethod
    def encoded_length(self, value: bytes) -> int: ...

    @abstractmethod
    def write(self, file: BinaryIO, first_position: int, values: Iterable[bytes]) -> None: ...


class ShardCodec(ShardFormat):
    """How values lie in a shard that has one after the other, so that each can be read by its offset."""

    ending: ClassVar[bytes] = b""

    def write(self, file: BinaryIO, first_position: int, values: Iterable[bytes]) -> None:
        file.writelines(itertools.starmap(self.encode_record, enumerate(values, first_position)))
        file.write(self.ending)

    @abstractmethod
    def begins(self, head: bytes) -> bool:
        """Whether a file that starts with these 512 bytes is such a shard, uncompressed."""

    @abstractmethod
    def encode_record(self, position: int, value: bytes) -> bytes: ...

    @abstractmethod
    def offsets(self, descriptor: int) -> tuple[Sequence[int], bool]:
        """Where each whole record starts and the last one ends, and whether anything is amiss after that."""

    @abstractmethod
    def read(self, descriptor: int, start: int, end: int) -> bytes:
        """Raises DataError."""


class ShardContainer(Container):
    def __init__(
        self,
        folder: Path,
        shard_format: ShardCodec,
        is_shard: Callable[[str], bool],
        plain_files: Sequence[str],
    ) -> None:
        self._folder, self._files = folder, FileContainer(folder)
        self._codec = shard_format
        self._is_shard = is_shard
        self._plain_files = plain_files
        self._offsets: dict[str, tuple[Sequence[int], bool]] = {}

    def shards(self) -> list[str]:
        return in_order(filter(self._is_shard, self._files))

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
        if split_key(key)[1] is None:
            return self._files.get(key)
        if key not in self:
            return None
        with self.open_record(key) as place:
            return self._codec.read(*place)

    @contextmanager
    def open_record(self, key: str) -> Iterator[tuple[int, int, int]]:
        """A descriptor of the record's shard, and where in it the record starts and ends."""
        shard, number = split_key(key)
        if number is None or key not in self:
            raise DataError(f"{key} is cut off or lost.")
        offsets = self._offsets_of(shard)[0]
        with self._open_shard(shard) as descriptor:
            try:
                yield descriptor, offsets[number], offsets[number + 1]
            except DataError as error:
                raise DataError(f"{self._folder / shard} is damaged. {error}") from None

    def _offsets_of(self, shard: str) -> tuple[Sequence[int], bool]:
        if shard not in self._offsets:
            if shard not in self._files:
                return [0], False
            with self._open_shard(shard) as descriptor:
                self._offsets[shard] = self._codec.offsets(descriptor)
        return self._offsets[shard]

    @contextmanager
    def _open_shard(self, shard: str) -> Iterator[int]:
        descriptor = self._open(shard)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _open(self, shard: str) -> int:
        return self._files.open(shard)


class ForeignShards(ShardContainer):
    """Shards of any names, compressed or not."""

    def __init__(
        self, folder: Path, shard_format: ShardCodec, files: Iterable[str], plain_files: Sequence[str]
    ) -> None:
        super().__init__(folder, shard_format, frozenset(files).__contains__, plain_files)
        self._copies: dict[str, Path | None] = {}

    def _open(self, shard: str) -> int:
        if shard not in self._copies:
            with open(self._files.open(shard), "rb") as file:
                head, path = file.read(HEAD_BYTES), self._folder / shard
            is_packed = not self._codec.begins(head) and is_compressed(path, head)
            self._copies[shard] = unpacked_copy(path) if is_packed else None
        copy = self._copies[shard]
        return os.open(copy, os.O_RDONLY) if copy else self._files.open(shard)


class ShardPlace(NamedTuple):
    """The shard that is being filled, and how full it is."""

    number: int = 0
    records: int = 0
    size: int = 0


class ShardCutter:
    """Gives records their keys. Where a shard ends depends on them alone, so every run writes the same files."""

    def __init__(
        self, shard_format: ShardFormat, name: str, shard_records: int | None, at: ShardPlace
    ) -> None:
        self.shard_format = shard_format
        self._name = name
        self._shard_records = shard_records
        self.at = at

    def place(self, length: int) -> str:
        number, records, size = self.at
        is_full = records >= self._shard_records if self._shard_records else size + length > SHARD_BYTES
        if records and is_full:
            number, records, size = number + 1, 0, 0
        self.at = ShardPlace(number, records + 1, size + length + self.shard_format.overhead)
        return f"{self.shard_format.file_name(self._name, number)}:{records}"


class ShardFolderWriter(FileWriter):
    """Writes the plain files. Workers write the shards, whole."""

    def remove(self, keys: Iterable[str]) -> None:
        super().remove({split_key(key)[0] for key in keys})
