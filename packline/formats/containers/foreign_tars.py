"""Another tool's tar shards. A sample's members may lie apart, and the names of images may have dots."""

import os
import tarfile
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from packline.core.bundles import pack_members
from packline.core.errors import DataError
from packline.formats.containers.shards import ForeignShards, split_key
from packline.formats.containers.tar_samples import TarCodec, key_and_extension, members_of
from packline.imaging.signatures import IMAGE_SUFFIXES

_BY_IMAGE = -1


class _Member(NamedTuple):
    extension: str
    header: int


def is_image_extension(extension: str) -> bool:
    return extension.rpartition(".")[2] in IMAGE_SUFFIXES


def _samples(members: Sequence[_Member]) -> Iterator[list[_Member]]:
    """Of those with one key. `cat.0.jpg` and `cat.1.jpg` are two samples, but `7.jpg` and `7.mask.png` are one."""
    repeats: dict[str, list[_Member]] = defaultdict(list)
    for member in members:
        repeats[member.extension].append(member)
    # Shards that were joined have each name several times.
    for turn in range(max(map(len, repeats.values()))):
        own = [same[turn] for same in repeats.values() if turn < len(same)]
        images = [one for one in own if is_image_extension(one.extension)]
        if len(images) < 2 or any("." not in one.extension for one in images):
            yield own
            continue
        by_stem = defaultdict(list)
        for one in set(own).difference(images):
            by_stem[one.extension.rpartition(".")[0]].append(one)
        for image in images:
            yield [image, *sorted(by_stem[""]), *sorted(by_stem[image.extension.rpartition(".")[0]])]


class ForeignTars(ForeignShards):
    def __init__(self, folder: Path, files: Iterable[str]) -> None:
        super().__init__(folder, TarCodec(), files, [])
        # Each sample's headers, in a row. A sample that has an image's name as its key starts with `_BY_IMAGE`.
        self._headers: dict[str, array[int]] = {}
        self._unused: dict[str, list[str]] = {}

    def _offsets_of(self, shard: str) -> tuple[Sequence[int], bool]:
        """They count entries in the shard's row of headers."""
        if shard not in self._offsets and shard in self._files:
            with self._open_shard(shard) as descriptor:
                self._offsets[shard] = self._index_samples(shard, descriptor)
        return self._offsets.get(shard, ([0], False))

    def _index_samples(self, shard: str, descriptor: int) -> tuple[Sequence[int], bool]:
        by_key: dict[str, list[_Member]] = defaultdict(list)
        unused, end, last = self._unused.setdefault(shard, []), 0, None
        with suppress(tarfile.TarError):
            for member, after in members_of(descriptor, 0):
                if name := key_and_extension(member):
                    by_key[name[0]].append(_Member(name[1], last := end))
                elif not member.isdir():
                    unused.append(member.name)
                end = after
        is_whole = os.pread(descriptor, len(TarCodec.ending), end) == TarCodec.ending
        headers, starts = array("q"), array("q", [0])
        for members in by_key.values():
            samples = list(_samples(members))
            is_split = len(samples) > 1 and "." in samples[0][0].extension
            # Without the end mark the last sample may have lost a member, so it does not count as whole.
            for sample in (one for one in samples if is_whole or all(own.header != last for own in one)):
                headers.extend([_BY_IMAGE] * is_split + [member.header for member in sample])
                starts.append(len(headers))
        self._headers[shard] = headers
        return starts, not is_whole

    def unused_members(self) -> Iterator[tuple[str, str]]:
        """Each shard with a member of no sample: a link, or a name with no extension."""
        for shard in self.shards():
            self._offsets_of(shard)
            yield from ((shard, name) for name in self._unused[shard])

    def get(self, key: str) -> bytes | None:
        return pack_members(self.sample(key)[1]) if key in self else None

    def sample(self, key: str, *, with_data: bool = True) -> tuple[str, dict[str, bytes]]:
        """The sample's key, and its members by their extensions."""
        name, members = "", {}
        with self.open_record(key) as (descriptor, start, stop):
            headers = self._headers[split_key(key)[0]][start:stop]
            by_image = headers[0] == _BY_IMAGE
            try:
                for header in headers[by_image:]:
                    member, _ = next(members_of(descriptor, header))
                    own, extension = key_and_extension(member) or ("", "")
                    if by_image:
                        own, _, extension = member.name.removeprefix("./").rpartition(".")
                    name = name or own
                    members[extension.lower()] = os.pread(
                        descriptor, member.size * with_data, member.offset_data
                    )
            except (tarfile.TarError, StopIteration):
                raise DataError("A sample is cut off or garbled.") from None
        return name, members
