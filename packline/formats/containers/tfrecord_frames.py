"""TFRecord framing: a length, its checksum, the payload and its checksum. No TensorFlow is needed."""

import os
import struct
from array import array
from collections.abc import Iterator, Sequence
from pathlib import Path

import google_crc32c

from packline.core.errors import DataError
from packline.formats.containers.shards import ShardCodec

OVERHEAD = 16
_HEADER_BYTES = 12
_TAIL_BYTES = 256 << 10
_MAX_READ = 1 << 30  # One system call returns at most 2 GB.


def _checksum(data: bytes) -> bytes:
    """CRC-32C, rotated and offset as the format prescribes."""
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _payload_length(fd: int, offset: int) -> int | None:
    """None where the header is cut or garbled."""
    header = os.pread(fd, _HEADER_BYTES, offset)
    if len(header) < _HEADER_BYTES or _checksum(header[:8]) != header[8:]:
        return None
    return int.from_bytes(header[:8], "little")


def frame(payload: bytes) -> bytes:
    length = struct.pack("<Q", len(payload))
    return b"".join((length, _checksum(length), payload, _checksum(payload)))


def frame_offsets(fd: int) -> "array[int]":
    """Where each whole frame starts, and where the last one ends: short of the size of a damaged file."""
    size = os.fstat(fd).st_size
    offsets = array("Q", [0])
    while (length := _payload_length(fd, offsets[-1])) is not None:
        if (end := offsets[-1] + length + OVERHEAD) > size:
            break
        offsets.append(end)
    return offsets


def read_frame(fd: int, offset: int) -> bytes:
    length = _payload_length(fd, offset)
    if length is None:
        raise DataError(f"The record at byte {offset:,} has a cut or garbled header.")
    if offset + length + OVERHEAD > os.fstat(fd).st_size:
        raise DataError(f"The record at byte {offset:,} is cut off.")
    start = offset + _HEADER_BYTES
    end = start + length
    payload = b"".join(os.pread(fd, min(_MAX_READ, end - at), at) for at in range(start, end, _MAX_READ))
    if _checksum(payload) != os.pread(fd, 4, end):
        raise DataError(f"The record at byte {offset:,} does not match its checksum.")
    return payload


def read_file(path: Path) -> Iterator[bytes]:
    """Every payload of a file, in order. Raises DataError on reaching damage."""
    with path.open("rb", buffering=0) as file:
        offset, size = 0, os.fstat(file.fileno()).st_size
        while offset < size:
            try:
                payload = read_frame(file.fileno(), offset)
            except DataError as error:
                raise DataError(f"{path} is not a whole, uncompressed TFRecord file. {error}") from None
            yield payload
            offset += len(payload) + OVERHEAD


def ends_whole(fd: int) -> bool:
    """Whether the file ends where a frame does. The tail usually tells, which spares reading every header."""
    import numpy as np  # telling a source's kind imports this module, and should be quick

    size = os.fstat(fd).st_size
    start = max(size - _TAIL_BYTES, 0)
    tail = os.pread(fd, _TAIL_BYTES, start)
    # Look for a length, at any byte, that reaches exactly to the end.
    places = max(len(tail) - OVERHEAD + 1, 0)
    lengths = np.ndarray((places,), "<i8", tail, strides=(1,))
    for at in np.flatnonzero(lengths == np.arange(places)[::-1]):
        if _payload_length(fd, start + int(at)) is not None:
            return True
    return frame_offsets(fd)[-1] == size


def is_tfrecord(path: Path) -> bool:
    """Whether the file starts with a frame's header. An empty file does not."""
    try:
        if not path.is_file():
            return False
        with path.open("rb", buffering=0) as file:
            return _payload_length(file.fileno(), 0) is not None
    except OSError:
        return False


class TfRecordCodec(ShardCodec):
    overhead = OVERHEAD

    def file_name(self, name: str, number: int) -> str:
        return f"{name}-{number:03d}.tfr"

    def begins(self, head: bytes) -> bool:
        return _checksum(head[:8]) == head[8:_HEADER_BYTES]

    def encode_record(self, position: int, value: bytes) -> bytes:
        return frame(value)

    def encoded_length(self, value: bytes) -> int:
        return len(value) + OVERHEAD

    def offsets(self, descriptor: int) -> tuple[Sequence[int], bool]:
        offsets = frame_offsets(descriptor)
        return offsets, offsets[-1] < os.fstat(descriptor).st_size

    def read(self, descriptor: int, start: int, end: int) -> bytes:
        return read_frame(descriptor, start)
