"""Account for the files that a source has no use for: each is clutter, or is named in a warning."""

import posixpath
import re
from collections.abc import Callable, Iterator

from packline.core.items import IgnoredFiles, ItemWarning, SkippedFile
from packline.sources.sniffing import ANNOTATIONS, ARCHIVES, ARRAYS, CLUTTER, RAW_PHOTOS, VIDEOS, is_image
from packline.storage.trees.base import File, Tree, suffix_of

_MOST_WARNINGS = 20
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|copying|copyright|notice|citation|changelog|authors|credits|makefile|requirements"
    r"|(md5|sha\d+|check)sums?|packline)(\..*|[-_].*\.txt)?",
    re.IGNORECASE,
)
_WHAT_TO_SAY = (
    (
        ANNOTATIONS,
        "Files that may hold annotations are not read",
        "if one is a table of the images or a COCO file, give it as the source",
    ),
    (
        ARCHIVES,
        "Archives and stores within the source are not opened",
        "unpack them, or give one as the source",
    ),
    (ARRAYS, "Files of arrays are not read", "source.kind: arrays packs .npz files, with no images"),
    (
        RAW_PHOTOS,
        "Pictures in formats that packline does not read are left out",
        "convert them to PNG or JPEG",
    ),
    (VIDEOS, "Video and sound files are left out", "save the frames that you want as images"),
)
_UNKNOWN = ("Files of unknown kinds are left out", "if they are pictures, convert them to PNG or JPEG")


def unused(path: str) -> IgnoredFiles | SkippedFile:
    """What to yield for a file that is no image, and that nothing has read."""
    suffix = suffix_of(path)
    if suffix in CLUTTER or _ABOUT_THE_DATA.fullmatch(posixpath.basename(path)):
        return IgnoredFiles()
    return SkippedFile(path, *next((said for kind, *said in _WHAT_TO_SAY if suffix in kind), _UNKNOWN))


def rest_of(
    tree: Tree, is_used: Callable[[str], bool], why: str, advice: str, *, under: str = ""
) -> Iterator[IgnoredFiles | SkippedFile]:
    """Every file under a folder whose path `is_used` denies. `why` and `advice` are for the images."""

    def judged(file: File | IgnoredFiles) -> IgnoredFiles | SkippedFile:
        if not isinstance(file, File):
            return file
        return SkippedFile(file.path, why, advice) if is_image(tree, file) else unused(file.path)

    return tree.each(
        judged, (one for one in tree.files(under) if not (isinstance(one, File) and is_used(one.path)))
    )


class WarningGroups:
    """One warning for each reason, whatever the order in which the files come."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str], tuple[int, str]] = {}

    def add(self, unread: SkippedFile | ItemWarning) -> None:
        key = unread.why, unread.advice
        if key not in self._groups and len(self._groups) >= _MOST_WARNINGS:
            key = "More is amiss, for other reasons", "mend those above to see why"
        count, first = self._groups.get(key, (0, unread.path))
        self._groups[key] = count + unread.count, min(first, unread.path)

    def warnings(self) -> list[str]:
        by_size = sorted(self._groups.items(), key=lambda group: (-group[1][0], group[0]))
        return [
            f"{why} ({count:,}, the first is {first}): {advice}." for (why, advice), (count, first) in by_size
        ]
