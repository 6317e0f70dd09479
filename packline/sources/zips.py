"""A tree of files in a zip, read in place."""

import errno
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO

from packline.errors import DataError, Reason, Rejected
from packline.sources.base import Ignored
from packline.sources.disk import DiskTree
from packline.sources.trees import File, Tree, is_junk, too_large
from packline.splits import split_named

_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError, OverflowError)


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def open_tree(path: Path, skip: frozenset[Path] = frozenset()) -> Tree:
    return ZipTree(path) if is_zip(path) else DiskTree(path, skip)


def unsupported(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & _ENCRYPTED:
        return "needs a password"
    # For other methods zipfile puts no bound on the memory that unpacking takes.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is compressed by a method other than deflate"
    return None


def _name_of(member: zipfile.ZipInfo) -> str:
    name = member.filename
    if not (member.flag_bits & _UTF8_NAME or name.isascii()):
        # macOS and Linux write UTF-8 without saying so.
        try:
            name = name.encode("cp437").decode()
        except UnicodeError:
            name = member.filename
    return name.replace("\\", "/").lstrip("/").removeprefix("./")


def _holds_junk(path: str) -> bool:
    return any(map(is_junk, path.split("/")))


class ZipTree:
    """A single folder around everything else is seen through, unless it names a split."""

    def __init__(self, path: Path) -> None:
        self._path = path

    @cached_property
    def _zip(self) -> zipfile.ZipFile:
        try:
            return zipfile.ZipFile(self._path)
        except (*DAMAGE, ValueError):
            raise DataError(f"{self._path} is cut off or is no zip: download or make it again.") from None

    @cached_property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        # Of two members with one name the later counts, as it does when the zip is unpacked.
        named = {_name_of(member): member for member in self._zip.infolist()}
        named = {name: member for name, member in named.items() if name and not name.endswith("/")}
        tops = {name.partition("/")[:2] for name in named if not _holds_junk(name)}
        if len(tops) == 1:
            top, slash = tops.pop()
            if slash and not split_named(top):
                return {name.removeprefix(f"{top}/"): member for name, member in named.items()}
        return named

    def files(self, under: str = "", *, recursive: bool = True) -> Iterator[File | Ignored]:
        for path in self._members:
            if path.startswith(under):
                rest = path.removeprefix(under)
                yield Ignored() if _holds_junk(rest) or ("/" in rest and not recursive) else self.file(path)

    def names(self, under: str = "") -> list[str]:
        inside = (path.removeprefix(under) for path in self._members if path.startswith(under))
        return sorted({path.partition("/")[0] for path in inside})

    def has_folder(self, path: str) -> bool:
        return any(name.startswith(path) for name in self._members)

    def file(self, path: str) -> File:
        member = self._members.get(path)
        if member is None:
            return File(path, problem=Rejected(Reason.MISSING, f"{self._path.name} holds no {path}"))
        file = File(path, member.file_size, f"{member.file_size}:{member.CRC:08x}")
        if fault := unsupported(member):
            file.problem = Rejected(Reason.UNSUPPORTED, f"{path} {fault}: unpack {self._path.name}")
        return file

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        try:
            if problem := self.file(path).problem:
                raise problem
            with self._zip.open(self._members[path]) as file:
                yield file
        except FileNotFoundError:
            raise Rejected(Reason.MISSING, f"{self._path.name} is gone") from None
        except PermissionError:
            raise Rejected(Reason.UNREADABLE, f"no permission to read {self._path.name}") from None
        except (*DAMAGE, OSError) as error:
            # EINVAL comes from seeking to a garbled offset.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            raise Rejected(Reason.CORRUPT, f"{path} is damaged in {self._path.name} ({error})") from None

    def read(self, path: str, max_bytes: int) -> bytes:
        with self.open(path) as file:
            size = self._members[path].file_size
            if size > max_bytes:
                raise too_large(path, max_bytes)
            # Given a count, zipfile unpacks no more than that, whatever the member really holds.
            return file.read(size + 1)
