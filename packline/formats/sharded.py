"""What the formats that are made of shards have in common."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from typing import ClassVar

from packline.core.wording import counted
from packline.formats.base import FormatReader, FormatWriter
from packline.formats.containers.base import ContainerWriter
from packline.formats.containers.shards import (
    Framing,
    ShardContainer,
    ShardCutter,
    ShardFolderWriter,
    ShardPlace,
    split_key,
)


class ShardReader(FormatReader):
    container: ShardContainer

    def explain(self, bad_keys: Iterable[str]) -> list[str]:
        shards = Counter(shard for shard, number in map(split_key, bad_keys) if number is not None)
        present = set(self.container.shards())
        return [
            f"Shard {shard} is cut or damaged, at {counted(count, 'record')}."
            if shard in present
            else f"Shard {shard} is lost."
            for shard, count in shards.items()
        ]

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

    framing: ClassVar[Framing]

    def open_container(self) -> ContainerWriter:
        return ShardFolderWriter(self.path)

    def shard_cutter(self, at: ShardPlace) -> ShardCutter:
        return ShardCutter(self.framing, self.options["name"], self.options["shard_records"], at)
