"""Read a JPEG's header, and decode it with libjpeg-turbo, which reports damage that Pillow pads over."""

import itertools
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import simplejpeg
from numpy.typing import NDArray

from packline.core.errors import Reason, Rejected

# Markers that a length follows. Searching for them steps over padding and junk, as libjpeg does.
_SEGMENT = re.compile(rb"\xff([\xc0-\xcf\xda-\xfe])(..)", re.DOTALL)
_FRAMES = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_SCAN, _JFIF, _EXIF_OR_XMP, _PROFILE, _ADOBE = 0xDA, 0xE0, 0xE1, 0xE2, 0xEE
_END = b"\xff\xd9"
_PLAIN_JFIF = b"\xff\xe0\0\x10JFIF\0\x01\x01\0\0\x01\0\x01\0\0"
_LOST_PIXELS = re.compile("bad Huffman code|bad arithmetic code|instead of RST")


@dataclass(frozen=True, slots=True)
class Header:
    width: int
    height: int
    channels: int
    lossless: bool
    metadata: dict[str, bytes]  # "exif" and "xmp", as in a Pillow image's info
    profile: bytes


def _segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker, start and end of each segment, through the first scan's header."""
    end = 2
    while found := _SEGMENT.search(data, end):
        marker = found[1][0]
        end = found.start() + 2 + max(2, int.from_bytes(found[2]))
        if end > len(data):
            break
        yield marker, found.start(), end
        if marker == _SCAN:
            return
    raise Rejected(Reason.TRUNCATED, "the JPEG ends before its pixels begin")


def read_header(data: bytes) -> Header:
    frame = None
    metadata: dict[str, bytes] = {}
    profile: dict[bytes, bytes] = {}  # its pieces, by their numbers
    for marker, start, end in _segments(data):
        if marker in _FRAMES and end - start >= 10:
            if frame:
                raise Rejected(Reason.CORRUPT, "the JPEG gives its size twice")
            frame = (marker, *struct.unpack_from(">BHHB", data, start + 4))
        elif marker == _EXIF_OR_XMP:
            name = "exif" if data.startswith(b"Exif\0\0", start + 4) else "xmp"
            metadata.setdefault(name, data[start + 4 : end])
        elif marker == _PROFILE and data.startswith(b"ICC_PROFILE\0", start + 4):
            profile[data[start + 16 : start + 17]] = data[start + 18 : end]
    if frame is None or 0 in frame:
        raise Rejected(Reason.CORRUPT, "the JPEG does not give its size")
    marker, bits, height, width, channels = frame
    if bits != 8:
        raise Rejected(Reason.UNSUPPORTED, f"a JPEG with {bits} bits a sample: convert it to PNG")
    whole_profile = b"".join(profile[number] for number in sorted(profile))
    return Header(width, height, channels, marker & 3 == 3, metadata, whole_profile)


def with_end_marker(data: bytes) -> bytes:
    """Add the end marker that some cameras leave out, but only if every coefficient of every block is there."""
    if data.endswith(_END):
        return data
    *_, (_, first_scan, _) = _segments(data)
    # A download that stopped may have left zeros, which decode.
    if _END in data[first_scan:] or data.endswith(bytes(16)):
        return data
    header, finished = read_header(data), set[tuple[int, int]]()
    at = first_scan
    while found := _SEGMENT.search(data, at):
        at = found.start() + 2 + max(2, int.from_bytes(found[2]))
        scan = data[found.end() : at]
        if found[1][0] == _SCAN and len(scan) >= 6 and not scan[-1] & 15:  # down to the last bit
            finished.update(itertools.product(scan[1:-3:2], range(scan[-3], scan[-2] + 1)))
    return data + _END if len(finished) == 64 * header.channels and is_whole(data + _END, header) else data


def without_metadata(data: bytes) -> bytes:
    """Return the same picture with only the segments that decide its pixels."""
    parts = [data[:2]]
    for marker, start, end in _segments(data):
        if marker == _SCAN:
            parts.append(data[start:])
        elif marker == _JFIF and data.startswith(b"JFIF\0", start + 4):
            parts.append(_PLAIN_JFIF)
        elif marker < _JFIF or marker == _ADOBE:
            parts.append(data[start:end])
    return b"".join(parts)


def decode(data: bytes, header: Header, colours: str, shrink: int = 1) -> NDArray[np.uint8] | None:
    """Decode at 1/shrink of the size (1, 2, 4 or 8). Returns None where only Pillow can tell if it is valid."""
    if header.lossless:
        return None
    for stripped in (False, True):
        try:
            pixels: NDArray[np.uint8] = simplejpeg.decode_jpeg(
                # Only the first warning is reported, so one about the header could hide a worse one.
                without_metadata(data) if stripped else data,
                colours,
                min_width=-(-header.width // shrink) if shrink > 1 else 0,
                min_height=-(-header.height // shrink) if shrink > 1 else 0,
            )
        except (ValueError, KeyError) as error:  # KeyError: a subsampling that it has no name for
            if "premature end of data segment" in str(error):
                raise Rejected(Reason.TRUNCATED, "the JPEG's data ends before its last row") from None
            if _LOST_PIXELS.search(str(error)):
                raise Rejected(Reason.CORRUPT, str(error)) from None
        else:
            return pixels
    return None


def is_whole(data: bytes, header: Header) -> bool:
    """Check for lost pixels with the cheapest decode. Raises for those, and returns False if it cannot tell."""
    return decode(data, header, "CMYK" if header.channels == 4 else "GRAY", 8) is not None
