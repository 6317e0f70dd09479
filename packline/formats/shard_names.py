"""What a shard's name says: its kind, its series and its number. No other module reads such a name."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from packline.core.splits import parse_split_folder
from packline.imaging.signatures import IMAGE_SUFFIXES

TAR, TFRECORD = "tar", "TFRecord"
NAMES_TO_PROBE = 200

_COMPRESSION = re.compile(r"(?i)\.(gz|gzip|z|zz|zlib|bz2|xz|zst|zstd|lz4)$")
_SUFFIX = r"\.(?:(?P<tar>tar|tgz|txz)|tfr|tfrec|tfrecords?|records?)"
# TensorFlow's tools put the numbers after the suffix.
_KIND = re.compile(rf"(?i){_SUFFIX}(?=([-_.][0-9]+([-_]of[-_][0-9]+)?)?$)")
_NUMBER = re.compile(rf"(?i)(?P<number>[0-9]+)(?:[-_]?of[-_]?(?P<total>[0-9]{{1,6}})(?![0-9]).*|{_SUFFIX})?$")


class ShardName(NamedTuple):
    file: str
    kind: str | None  # None where only the file's bytes can tell
    series: str  # what the shards that belong together have in common
    number: int | None
    total: int | None  # as in `-00001-of-00003`
    digits: slice  # where in `file` the number stands

    @property
    def uncompressed(self) -> str:
        return _COMPRESSION.sub("", self.file)

    @property
    def is_padded(self) -> bool:
        return self.file[self.digits].startswith("0")

    def with_number(self, number: int) -> str:
        width = len(self.file[self.digits]) if self.is_padded else 0
        return f"{self.file[: self.digits.start]}{number:0{width}}{self.file[self.digits.stop :]}"


def shard_name(file: str) -> ShardName:
    name = _COMPRESSION.sub("", file)
    suffix, numbered = _KIND.search(name), _NUMBER.search(name)
    kind = suffix and (TAR if suffix["tar"] else TFRECORD)
    series = name[: min((match.start() for match in (suffix, numbered) if match), default=None)]
    if not numbered:
        return ShardName(file, kind, series, None, None, slice(0))
    total = int(numbered["total"]) if numbered["total"] else None
    return ShardName(
        file, kind, series.rstrip("-_. "), int(numbered["number"]), total, slice(*numbered.span("number"))
    )


def group_by_series(files: Iterable[str]) -> dict[str, list[ShardName]]:
    """Everything in order: shard 100 comes after shard 99."""
    found = defaultdict(list)
    for name in sorted(map(shard_name, files), key=lambda one: (one.series, one.number or 0, one.file)):
        found[name.series].append(name)
    return dict(found)


def in_order(files: Iterable[str]) -> list[str]:
    return [name.file for names in group_by_series(files).values() for name in names]


def split_in_name(name: str) -> str | None:
    """The split that a word of the name stands for. A name such as `train_val` tells none."""
    found = parse_split_folder(name)
    return found[0] if found else None


def by_split(files: Iterable[str]) -> dict[str | None, list[str]]:
    """One folder's shards, by the split that they name, or else by their series. None: they are one set."""
    series = group_by_series(files)
    # `worker0-000` and `worker1-000` are of one family.
    families = defaultdict(list)
    for name in series:
        families[split_in_name(name) or re.sub(r"[0-9]+", "", name).strip("-_. ")].append(name)
    # Names such as hashes are all different, and none of them is the start of a numbering.
    are_sets = len(families) > 1 and all(names[0].number in (0, 1) for names in series.values())
    if not are_sets and not any(map(split_in_name, series)):
        return {None: [name.file for names in series.values() for name in names]} if series else {}
    found: dict[str | None, list[str]] = defaultdict(list)
    for family, members in families.items():
        title = members[0] if len(members) == 1 and not split_in_name(members[0]) else family
        found[title or "unnamed"] += [name.file for member in members for name in series[member]]
    return dict(found)


def lost_shards(files: Iterable[str], *, from_zero: bool = False) -> Iterator[str]:
    """The files that the others' names show to be absent."""
    for names in group_by_series(files).values():
        numbered = {name.number: name for name in names if name.number is not None}
        if not numbered:
            continue
        first, last = min(numbered), max(numbered)
        if total := numbered[last].total:
            start = 1 if first and last == total else 0
            expected = range(start, start + total)
        elif from_zero and last < 1_000_000:
            expected = range(last)
        # Years are no numbering, nor are names as far apart as ImageNet's n01440764 and n01443537.
        elif last - first < 2 * len(numbered) and (first < 1000 or numbered[first].is_padded):
            expected = range(first, last)
        else:
            continue
        yield from (numbered[first].with_number(number) for number in expected if number not in numbered)


def skips_numbers(files: Iterable[str]) -> str | None:
    """The first shard after a gap in a numbering from 0 or 1, which may have been made on purpose."""
    for names in group_by_series(files).values():
        if names[0].number in (0, 1):
            for before, name in itertools.pairwise(names):
                if (name.number or 0) > (before.number or 0) + 1:
                    return name.file
    return None


def may_hold_shards(is_folder: Mapping[str, bool], kind: str) -> bool:
    """By the first names in a folder. Archives that lie among photos, or among their folders, are no store."""
    if "layout.pkl" in is_folder:
        return True
    has_items = any(name.rpartition(".")[2].lower() in {*IMAGE_SUFFIXES, "npz"} for name in is_folder)
    return not has_items and not (kind == TAR and any(is_folder.values()))
