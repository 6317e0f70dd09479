"""Tar files as WebDataset reads them: members whose names agree up to the first dot make one sample."""

import os
import tarfile
from array import array
from collections.abc import Iterator, Sequence
from contextlib import suppress

from packline.core.bundles import pack_members, unpack_members
from packline.core.errors import DataError
from packline.formats.containers.shards import ShardCodec
from packline.storage.trees.tar_members import walk_headers

_BLOCK = tarfile.BLOCKSIZE


def key_and_extension(member: tarfile.TarInfo) -> tuple[str, str] | None:
    folder, slash, name = member.name.removeprefix("./").rpartition("/")
    stem, dot, extension = name.partition(".")
    return (folder + slash + stem, extension.lower()) if member.isfile() and stem and dot else None


def members_of(descriptor: int, start: int) -> Iterator[tuple[tarfile.TarInfo, int]]:
    """From an offset on, each member with where it ends. Raises tarfile.TarError at damage."""
    with open(descriptor, "rb", closefd=False) as file:
        yield from walk_headers(file, start, tarfile.ENCODING)


class TarCodec(ShardCodec):
    ending = bytes(2 * _BLOCK)
    overhead = 4 * _BLOCK

    def file_name(self, name: str, number: int) -> str:
        return f"{name}-{number:06d}.tar"

    def begins(self, head: bytes) -> bool:
        with suppress(tarfile.TarError):
            return bool(tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape"))
        return False

    def encode_record(self, position: int, value: bytes) -> bytes:
        parts = []
        for extension, data in unpack_members(value).items():
            member = tarfile.TarInfo(f"{position:08d}.{extension}")
            member.size = len(data)
            parts += [member.tobuf(tarfile.USTAR_FORMAT), data, bytes(-len(data) % _BLOCK)]
        return b"".join(parts)

    def encoded_length(self, value: bytes) -> int:
        return sum(_BLOCK + len(data) + -len(data) % _BLOCK for data in unpack_members(value).values())

    def offsets(self, descriptor: int) -> tuple[Sequence[int], bool]:
        starts, key, end = array("Q"), None, 0
        with suppress(tarfile.TarError):
            for member, after in members_of(descriptor, 0):
                if (name := key_and_extension(member)) and name[0] != key:
                    key = name[0]
                    starts.append(end)
                end = after
        # Without the end mark the last sample may have lost a member, so it does not count as whole.
        if os.pread(descriptor, len(self.ending), end) != self.ending:
            return starts or [0], True
        starts.append(end)
        return starts, False

    def read(self, descriptor: int, start: int, end: int) -> bytes:
        """The sample's members, by their extensions."""
        members = {}
        try:
            for member, after in members_of(descriptor, start):
                if name := key_and_extension(member):
                    members[name[1]] = os.pread(descriptor, member.size, member.offset_data)
                if after >= end:
                    return pack_members(members)
        except tarfile.TarError:
            pass
        raise DataError(f"The sample at byte {start:,} is cut off or garbled.")
