"""The file in which a chunk's results go from the worker to the store's writer."""

import json
import struct
from collections.abc import Iterator, Sequence
from typing import BinaryIO, NamedTuple

from packline.errors import DataError
from packline.output.index import Origin

_LENGTH = struct.Struct("<I")


class ChunkLost(DataError):
    """A chunk's file is gone, or is not what its receipt says."""


class Result(NamedTuple):
    """What became of one item: images, or a reason."""

    rank: int
    id: str
    fingerprint: str
    fields: str
    images: Sequence[bytes] = ()
    origin: Origin = Origin()
    reason: str | None = None
    detail: str | None = None
    decoded: bool = False

    def as_bytes(self) -> bytes:
        header = json.dumps(self._replace(images=[len(image) for image in self.images])).encode()  # type: ignore[misc]
        return b"".join([_LENGTH.pack(len(header)), header, *self.images])


def read_results(file: BinaryIO) -> Iterator[Result]:
    """Stop at the end, or at a result that a crash cut short."""
    while len(prefix := file.read(_LENGTH.size)) == _LENGTH.size:
        (length,) = _LENGTH.unpack(prefix)
        if len(header := file.read(length)) < length:
            return
        rank, item_id, fingerprint, fields, lengths, origin, *rest = json.loads(header)
        images = [file.read(length) for length in lengths]
        if sum(map(len, images)) < sum(lengths):
            return
        yield Result(rank, item_id, fingerprint, fields, images, Origin(*origin), *rest)
