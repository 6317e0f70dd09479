"""Tell images from strays, by name where the name says and by the first bytes where it doesn't."""

import re

from packline.core.errors import Rejected
from packline.storage.trees.base import File, Tree, suffix_of

_IMAGES = frozenset(
    {"jpg", "jpeg", "jpe", "jfif", "pjpeg", "mpo", "png", "apng", "webp", "gif", "bmp", "tif", "tiff"}
    | {"avif", "heic", "heif", "jp2", "ppm", "pgm", "pbm", "pnm"}
)
_OTHERS = frozenset(
    {"txt", "md", "json", "jsonl", "csv", "tsv", "xml", "yaml", "yml", "html", "pdf", "py", "log", "xmp"}
    | {"zip", "tar", "gz", "npy", "npz", "pkl", "mdb", "mat", "mp4", "mov", "wav"}
    # Camera raw files begin like TIFFs, but only their thumbnails would decode.
    | {"arw", "cr2", "dng", "nef", "pef"}
)
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG\r\n|GIF8[79]a|RIFF....WEBP|II[*+]\0|MM\0[*+]|BM....\0\0\0\0"
    rb"|....ftyp(avi[fs]|hei[cxms]|m[is]f1)",
    re.DOTALL,
)


def has_image_suffix(path: str) -> bool:
    return suffix_of(path) in _IMAGES


def is_image(tree: Tree, file: File) -> bool:
    """What can't be looked at counts as an image, so that it is rejected by name and not lost."""
    suffix = suffix_of(file.path)
    if suffix in _IMAGES or suffix in _OTHERS:
        return suffix in _IMAGES
    try:
        with tree.open(file.path) as stream:
            return bool(_IMAGE_START.match(stream.read(16)))
    except Rejected:
        return True
