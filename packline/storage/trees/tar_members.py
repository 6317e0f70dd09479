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


def _read_plain_header(file: IO[bytes], at: int, encoding: str) -> tuple[tarfile.TarInfo, int] | None:
    """Read the member at that offset, if it is a file with a short name."""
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


def walk_headers(file: IO[bytes], at: int, encoding: str) -> Iterator[tuple[tarfile.TarInfo, int]]:
    """Yield each member from an offset on, with where it ends. Raises TarError at damage."""
    archive = None
    while True:
        if not (found := _read_plain_header(file, at, encoding)):
            file.seek(at)
            archive = archive or tarfile.TarFile(fileobj=file, encoding=encoding)
            file.seek(at)
            try:
                found = tarfile.TarInfo.fromtarfile(archive), archive.offset
            except tarfile.EOFHeaderError:  # type: ignore[attr-defined]
                return
        yield found
        at = found[1]


def members_of(file: IO[bytes], encoding: str, folder: str = "") -> Iterator[Member]:
    """A tar within the tar stands for a folder of its name."""
    for one in filter(None, (_describe(info) for info, _ in walk_headers(file, file.tell(), encoding))):
        if one.start and one.size and not folder and one.path.endswith(".tar") and not holds_junk(one.path):
            file.seek(one.start)
            yield from members_of(file, encoding, f"{one.path.removesuffix('.tar')}/")
        else:
            yield one._replace(path=folder + one.path, link=one.link and folder + one.link) if folder else one


def _describe(one: tarfile.TarInfo) -> Member | None:
    path = _path_of(one.name)
    if one.islnk() or one.issym():
        return Member(
            path, None, 0, 0, _path_of(posixpath.join(posixpath.dirname(path) * one.issym(), one.linkname))
        )
    start = one.offset_data if one.isreg() and not one.issparse() else None
    return None if one.isdir() else Member(path, start, one.size, int(one.mtime))
