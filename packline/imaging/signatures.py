"""What an image is: each format's suffixes and first bytes. Only the formats named here are ever decoded."""

import re

from packline.core.errors import Reason, Rejected

# Pillow's name for the format, its suffixes with the usual one first, and how its files begin.
_FORMATS = (
    ("JPEG", "jpg jpeg jpe jfif pjpeg mpo", rb"\xff\xd8\xff"),
    ("PNG", "png apng", rb"\x89PNG\r\n\x1a\n"),
    ("WEBP", "webp", rb"RIFF....WEBP"),
    ("PPM", "ppm pgm pbm pnm", rb"P[1-6]\s"),
    ("TIFF", "tif tiff", rb"II[*+]\0|MM\0[*+]"),
    ("GIF", "gif", rb"GIF8[79]a"),
    ("BMP", "bmp", rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\0\0\0"),
    ("AVIF", "avif", rb"....ftyp(?:avi[fs]|m[is]f1(?:....){1,8}?avi[fs])"),
    ("HEIF", "heic heif hif", rb"....ftyp(?:he[iv][cxms]|m[is]f1)"),
    ("JPEG2000", "jp2 j2k j2c jpc jpf jpx", rb"\0\0\0\x0cjP  \r\n\x87\n|\xff\x4f\xff\x51"),
    ("QOI", "qoi", rb"qoif"),
    ("ICO", "ico", rb"\0\0\x01\0[^\0]\0"),
)
_PATTERNS = tuple((name, re.compile(start, re.DOTALL)) for name, _, start in _FORMATS)
SUFFIXES = {name: f".{suffixes.split()[0]}" for name, suffixes, _ in _FORMATS}
FORMAT_OF_SUFFIX = {suffix: name for name, suffixes, _ in _FORMATS for suffix in suffixes.split()}
IMAGE_SUFFIXES = frozenset(FORMAT_OF_SUFFIX)
# Enough to tell any of them.
HEAD_BYTES = 64

_IMPOSTORS = (
    (rb"version https://git-lfs", "a Git LFS pointer, not an image: run `git lfs pull`"),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", "an HTML page, not an image"),
)


def detect_image_format(data: bytes) -> str | None:
    return next((name for name, pattern in _PATTERNS if pattern.match(data)), None)


def suffix_for(data: bytes) -> str:
    """Return the file suffix for an image's format, such as ".jpg"."""
    return SUFFIXES.get(detect_image_format(data) or "", ".bin")


def identify(data: bytes) -> str:
    """Return Pillow's name for the format, or say what the bytes are instead."""
    if name := detect_image_format(data):
        return name
    if not data:
        raise Rejected(Reason.EMPTY, "it has no bytes")
    for start, detail in _IMPOSTORS:
        if re.match(start, data[:1024]):
            raise Rejected(Reason.NOT_AN_IMAGE, detail)
    raise Rejected(Reason.NOT_AN_IMAGE, "it does not begin like any image format that packline reads")
