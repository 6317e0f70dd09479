"""Names for records that become files. They come from the ids, and never lead out of their folder."""

import re
from collections.abc import Callable

import xxhash

from packline.core.items import Id, Record
from packline.formats.base import Contents
from packline.imaging.signatures import IMAGE_SUFFIXES

_LONGEST = 50  # characters, of up to four bytes


def _sanitize(item_id: Id) -> str:
    stem, dot, suffix = str(item_id).rpartition(".")
    return re.sub(r"[^\w/-]", "_", stem if dot and suffix.lower() in IMAGE_SUFFIXES else str(item_id))


_STEMS: dict[str, Callable[[Id], str]] = {
    "name": lambda item_id: _sanitize(item_id).rpartition("/")[2][-_LONGEST:] or "_",
    "path": lambda item_id: _sanitize(item_id).replace("/", "_")[-_LONGEST:] or "_",
}


def choose_naming(contents: Contents) -> str:
    """The shortest way that tells all records apart, also on a disk that ignores case."""
    for naming, stem_of in _STEMS.items():
        seen, count = set(), 0
        for count, item_id in enumerate(contents.ids(), 1):  # noqa: B007
            seen.add(xxhash.xxh3_64_intdigest(stem_of(item_id).casefold().encode()))
        if len(seen) == count:
            return naming
    return "numbered"


def stem_for(naming: str, position: int, record: Record) -> str:
    """It has no dot."""
    if naming == "numbered":
        return f"{position:08d}_{_STEMS['name'](record.id)}"
    return _STEMS[naming](record.id)
