"""What the formats that are made of shards have in common."""

import bisect
import itertools
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from packline.core.messages import format_count
from packline.formats.base import FormatReader, FormatWriter, Options
from packline.formats.containers.base import ContainerWriter
from packline.formats.containers.shards import (
    HEAD_BYTES,
    ShardCodec,
    ShardContainer,
    ShardCutter,
    ShardFolderWriter,
    ShardFormat,
    ShardPlace,
    split_key,
)
from packline.formats.shard_names import (
    NAMES_TO_PROBE,
    by_split,
    lost_shards,
    may_hold_shards,
    shard_name,
    split_in_name,
)
from packline.storage.compressed import read_decompressed_head
from packline.storage.trees.base import is_junk


class ShardReader(FormatReader):
    container: ShardContainer

    def describe_damage(self, bad_keys: Iterable[str]) -> list[str]:
        shards = Counter(shard for shard, number in map(split_key, bad_keys) if number is not None)
        present = set(self.container.shards())
        return [
            f"Shard {shard} is cut or damaged, at {format_count(count, 'record')}."
            if shard in present
            else f"Shard {shard} is lost."
            for shard, count in shards.items()
        ]

    def lost_shards(self) -> Iterator[str]:
        """Those that the others' names show, though nothing says how many records they had."""
        return lost_shards([] if self.options.get("single_file") else self._shards[0])

    def metadata_keys(self) -> Iterator[str]:
        return (f"{shard}:0" for shard in self.lost_shards())

    @property
    def folder(self) -> Path:
        return self.path.parent if self.options.get("single_file") else self.path

    @cached_property
    def _shards(self) -> tuple[list[str], list[int]]:
        """The shards, and the position at which each ends."""
        shards = self.container.shards()
        return shards, list(itertools.accumulate(map(self.container.records_in, shards)))

    def count(self) -> int:
        return max(self._shards[1], default=0)

    def keys_at(self, position: int) -> list[str]:
        shards, ends = self._shards
        number = bisect.bisect_right(ends, position)
        return [f"{shards[number]}:{position - (ends[number - 1] if number else 0)}"]


class ShardWriter(FormatWriter):
    """A record is one value that does not depend on its position, so workers can write shards side by side."""

    shard_format: ShardFormat

    def open_container(self) -> ContainerWriter:
        return ShardFolderWriter(self.path)

    def shard_cutter(self, at: ShardPlace) -> ShardCutter:
        return ShardCutter(self.shard_format, self.options["name"], self.options["shard_records"], at)


def detect_shards(path: Path, kind: str, shard_format: ShardCodec) -> list[Options]:
    """A store for each split among the shards of one kind: of a folder, or the one that the path names."""

    def is_shard(file: Path) -> bool:
        with suppress(OSError), file.open("rb") as stream:
            return shard_format.begins(stream.read(HEAD_BYTES)) or shard_format.begins(
                read_decompressed_head(file)[:HEAD_BYTES]
            )
        return False

    if path.is_file():
        found = {"files": [path.name], "single_file": True, "split": split_in_name(path.name)}
        return [found] if shard_name(path.name).kind == kind or is_shard(path) else []
    if not path.is_dir():
        return []
    with os.scandir(path) as entries:
        visible = (entry for entry in entries if not is_junk(entry.name) and not entry.name.startswith("_"))
        first = list(itertools.islice(visible, NAMES_TO_PROBE))
        if not may_hold_shards({entry.name: entry.is_dir() for entry in first}, kind):
            return []
        names = [shard_name(entry.name) for entry in itertools.chain(first, visible) if not entry.is_dir()]
    files = [
        name.file
        for name in names
        if name.kind == kind or (not name.kind and name.total and is_shard(path / name.file))
    ]
    return [{"files": own, "split": split} for split, own in by_split(files).items()]
