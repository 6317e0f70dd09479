"""How a piece's results leave its worker: a file of values, and a small file of rows that describes them."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

import xxhash

from packline.core.errors import DataError
from packline.core.items import Record
from packline.dataset.hashing import checksum
from packline.dataset.index import SourceInfo
from packline.storage import location

_ROWS, _VALUES = ".rows", ".values"
_as_json = json.JSONEncoder(default=bytes.hex, check_circular=False).encode


class ChunkLost(DataError):
    """A chunk's files are gone, or are not what its receipt says."""


class ItemResult(NamedTuple):
    """What became of one item: values, or a reason."""

    rank: int
    copy: int
    id: str
    fingerprint: str
    stamp: str
    size: int
    fields: str
    reason: str | None = None
    detail: str | None = None
    listed_fields: str | None = None
    origin: SourceInfo = SourceInfo()
    decoded: bool = False
    sharpness: float | None = None
    image_hash: str | None = None
    source_file: str | None = None
    # How many bytes it takes in a shard.
    encoded_length: int = 0
    # The length and the checksum of each value.
    values: Sequence[tuple[int, str]] = ()

    def as_record(self, images: Sequence[bytes]) -> Record:
        return Record(json.loads(self.id), images, self.fields)


def _parse(lines: Sequence[bytes]) -> list[ItemResult]:
    rows, origin = json.loads(b"[%s]" % b",".join(lines)), ItemResult._fields.index("origin")
    for row in rows:
        *rest, thumbnail = row[origin]
        row[origin] = SourceInfo._make((*rest, thumbnail and bytes.fromhex(thumbnail)))
    return list(map(ItemResult._make, rows))


class ChunkWriter:
    """Writes each result at once, so that a worker that takes over from a dead one goes on from there."""

    def __init__(self, rows: Path, values: Path) -> None:
        self._rows, self._values = rows.open("a+b"), values.open("ab")
        self.cut_back(None)

    def cut_back(self, count: int | None) -> None:
        """Keep so many of the results that were written whole, or all of them."""
        self._rows.seek(0)
        lines = [line for line in self._rows if line.endswith(b"\n")][:count]
        self.results = _parse(lines)
        self._digest = xxhash.xxh3_128(b"".join(lines))
        self._rows.truncate(sum(map(len, lines)))
        self._values.truncate(sum(length for result in self.results for length, _ in result.values))

    def add(self, result: ItemResult, values: Sequence[bytes]) -> None:
        self._values.writelines(values)
        self._values.flush()
        result = result._replace(values=[(len(value), checksum(value).hex()) for value in values])
        self._digest.update(line := _as_json(result).encode() + b"\n")
        self._rows.write(line)
        self._rows.flush()
        self.results.append(result)

    def checksum(self) -> str:
        return self._digest.hexdigest()

    def close(self) -> None:
        with self._rows, self._values:
            pass


@contextmanager
def open_chunk_writer(where: str, nonce: str) -> Iterator[ChunkWriter]:
    rows, values = (location.make_draft_path(where + suffix, nonce) for suffix in (_ROWS, _VALUES))
    try:
        with closing(ChunkWriter(rows, values)) as writer:
            yield writer
        location.put(values, where + _VALUES)
        location.put(rows, where + _ROWS)
    finally:
        rows.unlink(missing_ok=True)
        values.unlink(missing_ok=True)


def _open(where: str) -> BinaryIO:
    try:
        return location.open_file(where)
    except FileNotFoundError:
        raise ChunkLost(f"The chunk {where} is gone.") from None


def read_results(where: str, expected: str) -> list[ItemResult]:
    with _open(where + _ROWS) as file:
        rows = file.read()
    if xxhash.xxh3_128_hexdigest(rows) != expected:
        raise ChunkLost(f"The chunk {where} is damaged.")
    return _parse(rows.splitlines())


def read_values(where: str, results: Sequence[ItemResult]) -> Iterator[list[bytes]]:
    """The values of each of the chunk's results."""

    def next_value(length: int, expected: str) -> bytes:
        value = file.read(length)
        if checksum(value).hex() != expected:
            raise ChunkLost(f"The chunk {where} is damaged.")
        return value

    with _open(where + _VALUES) as file:
        for result in results:
            yield [next_value(*value) for value in result.values]


def remove_chunk(where: str) -> None:
    for suffix in (_ROWS, _VALUES):
        location.remove(where + suffix)
