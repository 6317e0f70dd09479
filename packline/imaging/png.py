"""PNG at the level of chunks: drop metadata that Pillow trips on, and write photos quickly."""

import struct
import zlib

import numpy as np
from numpy.typing import NDArray

try:
    from isal import isal_zlib
except ImportError:
    isal_zlib = None  # type: ignore[assignment]

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_NEEDED = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_AVERAGE_FILTER = 3


def _chunk(name: bytes, body: bytes) -> bytes:
    return b"".join((len(body).to_bytes(4), name, body, zlib.crc32(body, zlib.crc32(name)).to_bytes(4)))


def without_metadata(data: bytes) -> bytes:
    """Return the same picture with only the chunks that decide its pixels and orientation."""
    parts, start = [_SIGNATURE], len(_SIGNATURE)
    while start + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, start)
        chunk = data[start : start + length + 12]
        if name in _NEEDED or (name == b"eXIf" and chunk == _chunk(name, chunk[8:-4])):
            parts.append(chunk)
        start += length + 12
    return b"".join(parts)


def encode_photo(pixels: NDArray[np.uint8]) -> bytes | None:
    """Encode RGB with one cheap filter and ISA-L. None where Pillow would do clearly better."""
    if isal_zlib is None:
        return None
    height, width, _ = pixels.shape
    framed = np.zeros((height + 1, (width + 1) * 3), np.uint8)
    framed[1:, 3:] = pixels.reshape(height, -1)
    left, above = framed[1:, :-3], framed[:-1, 3:]
    rows = np.empty((height, 1 + width * 3), np.uint8)
    rows[:, 0] = _AVERAGE_FILTER
    # The mean of two bytes, rounded down, without leaving 8 bits.
    np.subtract(framed[1:, 3:], (left & above) + ((left ^ above) >> 1), out=rows[:, 1:])
    packed = isal_zlib.compress(rows.data, 1)
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"".join((_SIGNATURE, _chunk(b"IHDR", header), _chunk(b"IDAT", packed), _chunk(b"IEND", b"")))
