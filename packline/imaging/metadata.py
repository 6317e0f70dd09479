"""Cut GPS positions, serial numbers, comments and embedded previews out of a file, without encoding it again.

What decides how the picture looks stays: its orientation, and its colour profile.
"""

import re
import struct
import zlib
from collections.abc import Iterator

from packline.imaging.signatures import detect_image_format

# Any JPEG marker but a restart, and so nothing within the coded data.
_MARKER = re.compile(rb"\xff([\xc0-\xcf\xd9-\xfe])")
_END = 0xD9
_JPEG_KEPT = (b"\xe2ICC_PROFILE\0", b"\xeeAdobe")
_PNG_KEPT = b"IHDR PLTE tRNS IDAT iCCP sRGB gAMA cHRM cICP sBIT pHYs bKGD".split()
_WEBP_KEPT = (b"VP8X", b"VP8 ", b"VP8L", b"ALPH", b"ICCP", b"ANIM", b"ANMF")
_WEBP_HAS_EXIF, _WEBP_HAS_XMP = 8, 4


def strip_metadata(data: bytes, orientation: int = 1) -> bytes:
    """`orientation` is the file's own. Anything but a JPEG, PNG or WebP is returned as it is."""
    strip = {"JPEG": _strip_jpeg, "PNG": _strip_png, "WEBP": _strip_webp}.get(detect_image_format(data) or "")
    # A TIFF header, and one directory that has only the orientation.
    exif = (
        b"MM\0*" + struct.pack(">IHHHIHHI", 8, 1, 274, 3, 1, orientation, 0, 0) if orientation != 1 else b""
    )
    return b"".join(strip(data, exif)) if strip else data


def _strip_jpeg(data: bytes, exif: bytes) -> Iterator[bytes]:
    yield data[:2]
    at = 2
    while (found := _MARKER.search(data, at)) and (marker := found[1][0]) != _END:
        start, body = found.start(), found.end() + 2
        end = found.end() + max(2, int.from_bytes(data[found.end() : body]))
        yield data[at:start]
        if marker == 0xE0 and data.startswith(b"JFIF\0", body):
            yield b"\xff\xe0\0\x10" + data[body:end][:12].ljust(14, b"\0")  # less its thumbnail
        elif marker < 0xE0 or (found[1] + data[body : body + 12]).startswith(_JPEG_KEPT):
            if exif:
                yield b"\xff\xe1" + (len(exif) + 8).to_bytes(2) + b"Exif\0\0" + exif
                exif = b""
            yield data[start:end]
        at = end
    # What follows the end marker may be a second picture, or a video.
    yield data[at : found.end() if found else None]


def _strip_png(data: bytes, exif: bytes) -> Iterator[bytes]:
    yield data[:8]
    at = 8
    while at + 8 <= len(data):
        length, name = struct.unpack_from(">I4s", data, at)
        if name == b"IDAT" and exif:
            yield len(exif).to_bytes(4) + b"eXIf" + exif + zlib.crc32(b"eXIf" + exif).to_bytes(4)
            exif = b""
        if name in _PNG_KEPT or name == b"IEND":
            yield data[at : at + length + 12]
        at = len(data) if name == b"IEND" else at + length + 12


def _strip_webp(data: bytes, exif: bytes) -> Iterator[bytes]:
    chunks, at, end = bytearray(), 12, min(len(data), 8 + int.from_bytes(data[4:8], "little"))
    while at + 8 <= end:
        name, length = struct.unpack_from("<4sI", data, at)
        chunks += data[at : at + 8 + length + length % 2] if name in _WEBP_KEPT else b""
        at += 8 + length + length % 2
    if chunks.startswith(b"VP8X"):
        chunks[8] = chunks[8] & ~(_WEBP_HAS_EXIF | _WEBP_HAS_XMP) | _WEBP_HAS_EXIF * bool(exif)
        chunks += exif and b"EXIF" + len(exif).to_bytes(4, "little") + exif
    yield b"RIFF" + (4 + len(chunks)).to_bytes(4, "little") + b"WEBP" + chunks
