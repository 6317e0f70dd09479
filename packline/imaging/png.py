"""PNG at the level of chunks: drop metadata that Pillow trips on, and write photos quickly."""

import struct
import zlib

import numpy as np
from isal import isal_zlib
from numpy.typing import NDArray

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_NEEDED = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")
_PAETH_FILTER = 4
_BAND_BYTES = 1 << 16  # filtered at a time, so that the temporary arrays stay in the cache
# Photos shrink less than this. Drawings shrink more, and gain much from zlib's longer search.
_PHOTO_RATIO = 4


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
    """Encode RGB with one filter and ISA-L. None where Pillow would do clearly better."""
    height, width, _ = pixels.shape
    encode_record = np.zeros((height + 1, (width + 1) * 3), np.uint8)
    encode_record[1:, 3:] = pixels.reshape(height, -1)
    rows = np.full((height, 1 + width * 3), _PAETH_FILTER, np.uint8)
    band = 1 + _BAND_BYTES // (width * 3)
    for top in range(0, height, band):
        rows[top : top + band, 1:] = _paeth_residuals(encode_record[top : top + band + 1])
    packed = isal_zlib.compress(rows.data, 1, _window_bits(rows))
    if len(packed) * _PHOTO_RATIO < rows.size:
        return None
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return b"".join((_SIGNATURE, _chunk(b"IHDR", header), _chunk(b"IDAT", packed), _chunk(b"IEND", b"")))


def _paeth_residuals(encode_record: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Subtract from each byte whichever of its three neighbours is nearest to left + above - corner."""
    left, above, corner = encode_record[1:, :-3], encode_record[:-1, 3:], encode_record[:-1, :-3]
    low, high = np.minimum(left, above), np.maximum(left, above)
    pivot = corner.astype(np.int16) * 3 - low - high
    # Multiplying by a mask is several times as fast as np.where, and bytes wrap round as PNG wants.
    to_low = (low - corner) * (pivot >= high).view(np.uint8)
    to_high = (high - corner) * (pivot <= low).view(np.uint8)
    residuals: NDArray[np.uint8] = encode_record[1:, 3:] - corner - to_low - to_high
    return residuals


def _window_bits(rows: NDArray[np.uint8]) -> int:
    """Choose deflate's window. A large one pays off only for nearly grey photos, which repeat themselves more."""
    red, green, blue = (rows[::16, channel::3] for channel in (1, 2, 3))
    return 15 if np.count_nonzero((red == green) & (green == blue)) > 0.6 * red.size else 9
