"""Walk a tar's headers. Plain files are read here, in a tenth of tarfile's time, and all else by tarfile."""

import posixpath
import re
import struct
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

from packline.storage.trees.base import holds_junk

_BLOCK = tarfile.BLOCKSIZE
_NUMBERS = struct.Struct("124x12s12s8s")
_ONLY_TIMES = re.compile(rb"(?:\d+ [amc]time=[-\d.]+\n)+")


class Member(NamedTuple):
    path: str
    start: int | None  # None where it is no plain file
    size: int
    time: int
    link: str | None = None  # the path that it leads to


def _path_of(name: str) -> str:
    """As tar would unpack it: never above its folder."""
    return posixpath.normpath(f"/{name}").lstrip("/")


def plain_file(file: IO[bytes], at: int, encoding: str) -> tuple[tarfile.TarInfo, int] | None:
    """The member at that offset with where it ends, if it is a file with a short name."""
    file.seek(at)
    with suppress(ValueError):
        while len(header := file.read(_BLOCK)) == _BLOCK:
            size, time, total = (int(field.strip(b"\0 "), 8) for field in _NUMBERS.unpack_from(header))
            if (
                header[345]
                or size < 0
                or total != sum((header[:148] + b" " * 8 + header[156:]).translate(None, b"\0"))
            ):
                break
            if header[156:157] == tarfile.REGTYPE:
                one = tarfile.TarInfo(header[:100].partition(b"\0")[0].decode(encoding, "surrogateescape"))
                one.size, one.mtime, one.offset_data = size, time, file.tell()
                return one, one.offset_data + size + -size % _BLOCK
            if (
                header[156:157] != tarfile.XHDTYPE
                or not _ONLY_TIMES.fullmatch(file.read(_BLOCK)[:size])
                or size > _BLOCK
            ):
                break
    return None


def members_of(file: IO[bytes], encoding: str, folder: str = "") -> Iterator[Member]:
    """A tar within the tar stands for a folder of its name. Raises TarError for one that is cut off."""
    at = file.tell()
    archive = tarfile.open(fileobj=file, mode="r:", encoding=encoding)  # noqa: SIM115
    while True:
        if not (found := plain_file(file, at, encoding)):
            file.seek(at)
            try:
                found = tarfile.TarInfo.fromtarfile(archive), archive.offset
            except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
                return
        member, at = _described(found[0]), found[1]
        if member is None:
            continue
        if (
            member.start
            and member.size
            and not folder
            and member.path.endswith(".tar")
            and not holds_junk(member.path)
        ):
            file.seek(member.start)
            yield from members_of(file, encoding, f"{member.path.removesuffix('.tar')}/")
        else:
            yield (
                member._replace(path=folder + member.path, link=member.link and folder + member.link)
                if folder
                else member
            )


def _described(one: tarfile.TarInfo) -> Member | None:
    path = _path_of(one.name)
    if one.islnk() or one.issym():
        return Member(
            path, None, 0, 0, _path_of(posixpath.join(posixpath.dirname(path) * one.issym(), one.linkname))
        )
    start = one.offset_data if one.isreg() and not one.issparse() else None
    return None if one.isdir() else Member(path, start, one.size, int(one.mtime))
