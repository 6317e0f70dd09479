"""Group a folder's pictures by where they lie and how they are named, and find the groups that share their ids."""

import re
from collections import defaultdict
from itertools import zip_longest
from typing import NamedTuple

from packline.sources.catalog import FileCatalog

MAP_WORDS = "mask|seg|label|gt|instance|trimap|ann"
PART_WORDS = f"{MAP_WORDS}|depth|matte|target|lr|lq|hr"
# Each gives a name's prefix, id, suffix and ending. The first knows the usual suffixes, and the second takes any.
NAMINGS = (
    re.compile(rf"(?i)()(.+?)((?:[_.-](?:{PART_WORDS}|(?:left)?ima?g|rgb|sat)[\w-]*|(?<=\d)x\d)?)(\.\w+)"),
    re.compile(r"(?i)((?:[a-z]+[_-]?(?=\d))?)(.+?)((?:(?<=\d)[_.-][a-z][\w-]*)?)(\.\w+)"),
)
_MOST_GROUPS, _MOST_FILES = 20_000, 50


def _list_words(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.lower()))


class FileGroup(NamedTuple):
    folder: tuple[str, ...]
    prefix: str
    suffix: str
    ending: str

    @property
    def words(self) -> set[str]:
        return _list_words("/".join(self.folder))

    def measure_closeness(self, other: "FileGroup") -> float:
        """Each folder counts for up to 1, by the share of its words that the other's folders have too."""
        names, words = filter(None, map(_list_words, self.folder)), other.words
        return sum(len(name & words) / len(name) for name in names) + (other.folder == self.folder)

    def list_other_levels(self, other: "FileGroup") -> tuple[int, ...]:
        """Return the depths at which their folders differ."""
        return tuple(at for at, (a, b) in enumerate(zip_longest(self.folder, other.folder)) if a != b)

    def path_of(self, item_id: str) -> str:
        return "/".join([*self.folder, f"{self.prefix}{item_id}{self.suffix}{self.ending}"])


class FileGroups:
    def __init__(self, files: FileCatalog, naming: re.Pattern[str]) -> None:
        # The first ids of each group.
        self.ids: dict[FileGroup, list[str]] = {}
        self._with_id: dict[str, list[FileGroup]] = defaultdict(list)
        for file in files.of_kind():
            *folder, name = file.path.split("/")
            if (named := naming.fullmatch(name)) and len(self.ids) < _MOST_GROUPS:
                ids = self.ids.setdefault(group := FileGroup(tuple(folder), *named.group(1, 3, 4)), [])
                if len(ids) < _MOST_FILES:
                    ids.append(named[2])
                    self._with_id[named[2]].append(group)

    def list_pairs(self, group: FileGroup, other: FileGroup) -> list[tuple[str, str]]:
        """Return the paths of the files that have one id."""
        return [(group.path_of(one), other.path_of(one)) for one in self.ids[group] if one in self.ids[other]]

    def find_partners_by_level(self, group: FileGroup, excluded: set[FileGroup]) -> list[list[FileGroup]]:
        """`masks/day1` is as close to `masks/day2` as to `photos/day1`, and those are different kinds of partner."""
        by_level = defaultdict[tuple[int, ...], list[FileGroup]](list)
        for other in self.find_partners(group, excluded):
            by_level[group.list_other_levels(other)].append(other)
        return list(by_level.values())

    def find_partners(self, group: FileGroup, excluded: set[FileGroup]) -> list[FileGroup]:
        """Find the groups that have most of this one's ids. Of those, return the ones whose folders are closest."""
        ids = self.ids[group]

        def has_most(other: FileGroup) -> bool:
            is_cut = len(self.ids[other]) == _MOST_FILES
            comparable = [one for one in ids if not is_cut or one <= max(self.ids[other])]
            return 2 * len(set(comparable).intersection(self.ids[other])) >= len(comparable)

        others = {other for one in ids for other in self._with_id[one]} - excluded - {group}
        shared = {other: group.measure_closeness(other) for other in others}
        for best in sorted(set(shared.values()), reverse=True):
            if found := sorted(other for other in others if shared[other] == best and has_most(other)):
                return found
        return []
