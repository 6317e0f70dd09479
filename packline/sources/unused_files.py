"""Account for the files that a source has no use for: each is clutter, or is named in a warning."""

import posixpath
import re
from collections.abc import Callable, Iterator

from packline.core.items import IgnoredFiles, ItemWarning, SkippedFile
from packline.sources.colour_tables import COLOUR_TABLES
from packline.sources.sniffing import ANNOTATIONS, ARCHIVES, ARRAYS, CLUTTER, RAW_PHOTOS, VIDEOS, is_image
from packline.storage.trees.base import File, Tree, suffix_of

_MOST_WARNINGS = 20
_ABOUT_THE_DATA = re.compile(
    r"(readme|licen[cs]e|copying|copyright|notice|citation|changelog|authors|credits|makefile|requirements"
    r"|(md5|sha\d+|check)sums?|packline)(\..*|[-_].*\.txt)?",
    re.IGNORECASE,
)
_MESSAGES = (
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


def describe_unused(path: str) -> IgnoredFiles | SkippedFile:
    """Account for a file that is not an image, and that nothing has read."""
    suffix = suffix_of(path)
    if suffix in CLUTTER or _ABOUT_THE_DATA.fullmatch(posixpath.basename(path)) or path in COLOUR_TABLES:
        return IgnoredFiles()
    return SkippedFile(path, *next((words for kind, *words in _MESSAGES if suffix in kind), _UNKNOWN))


def list_unused(
    tree: Tree, is_used: Callable[[str], bool], why: str, advice: str, *, under: str = ""
) -> Iterator[IgnoredFiles | SkippedFile]:
    """Account for the unused files under a folder, without a catalog. `why` and `advice` are for the images."""

    def describe(file: File | IgnoredFiles) -> IgnoredFiles | SkippedFile:
        if not isinstance(file, File):
            return file
        return SkippedFile(file.path, why, advice) if is_image(tree, file) else describe_unused(file.path)

    return tree.each(
        describe, (one for one in tree.files(under) if not (isinstance(one, File) and is_used(one.path)))
    )


class WarningGroups:
    """One warning for each reason, whatever the order in which the files come."""

    def __init__(self) -> None:
        self._groups: dict[tuple[str, str], tuple[int, str]] = {}

    def add(self, warning: ItemWarning) -> None:
        key = warning.why, warning.advice
        if key not in self._groups and len(self._groups) >= _MOST_WARNINGS:
            key = "More files have other problems", "fix those above to see them"
        count, first = self._groups.get(key, (0, warning.path))
        self._groups[key] = count + warning.count, min(first, warning.path)

    def warnings(self) -> list[str]:
        by_size = sorted(self._groups.items(), key=lambda group: (-group[1][0], group[0]))
        return [
            f"{why} ({count:,}, the first is {first}): {advice}." for (why, advice), (count, first) in by_size
        ]
