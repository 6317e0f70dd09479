"""Tell what a file is, by name where the name says and by the first bytes where it doesn't."""

from packline.core.errors import Rejected
from packline.imaging.signatures import HEAD_BYTES, IMAGE_SUFFIXES, detect_image_format
from packline.storage.trees.base import File, Tree, suffix_of

ANNOTATIONS = frozenset(
    {"txt", "json", "jsonl", "ndjson", "geojson", "csv", "tsv", "xml", "yaml", "yml", "mat", "xls", "xlsx"}
    | {"caption", "cls", "names", "lst", "pbtxt", "pts"}
)
ARCHIVES = frozenset(
    {"zip", "tar", "gz", "tgz", "bz2", "xz", "zst", "7z", "rar", "mdb", "tfrecord", "tfrecords", "parquet"}
)
ARRAYS = frozenset({"npy", "npz", "pkl", "h5", "hdf5", "pt", "pth", "safetensors"})
# Camera raw files begin like TIFFs, but only their thumbnails would decode.
RAW_PHOTOS = frozenset({"arw", "cr2", "cr3", "dng", "nef", "pef", "dcm", "exr", "jxl", "psd", "svg"})
VIDEOS = frozenset({"mp4", "mov", "avi", "mkv", "webm", "wav", "mp3"})
# Documents, code, checksums, and what photo editors and trainers leave behind.
CLUTTER = frozenset(
    {"md", "rst", "html", "pdf", "cff", "bib", "py", "pyc", "ipynb", "sh", "toml", "log", "md5", "sha256"}
    | {"xmp", "aae", "cache"}
)
_OTHERS = ANNOTATIONS | ARCHIVES | ARRAYS | RAW_PHOTOS | VIDEOS | CLUTTER


def has_image_suffix(path: str) -> bool:
    return suffix_of(path) in IMAGE_SUFFIXES


def is_image(tree: Tree, file: File) -> bool:
    """What can't be looked at counts as an image, so that it is rejected by name and not lost."""
    suffix = suffix_of(file.path)
    if suffix in IMAGE_SUFFIXES or suffix in _OTHERS:
        return suffix in IMAGE_SUFFIXES
    try:
        with tree.open(file.path) as stream:
            return detect_image_format(stream.read(HEAD_BYTES)) is not None
    except Rejected:
        return True
