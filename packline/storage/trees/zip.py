"""A tree of files in a zip, read in place."""

import errno
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from packline.core.errors import DataError, Reason, Rejected, TransientError, UsageError
from packline.core.items import IgnoredFiles, ItemWarning
from packline.core.splits import parse_split_name
from packline.core.threads import thread_map
from packline.storage.backend import get_storage
from packline.storage.remote_path import RemoteFile
from packline.storage.trees.base import File, Location, R, T, Tree, holds_junk, too_large

_ENCRYPTED = 0x1
_UTF8_NAME = 0x800
_TAIL_BYTES = 128 << 10
# Room for a member's own header, apart from its name.
_HEADER_BYTES = 256
_LARGEST_FETCH = 32 << 20
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeDecodeError, OverflowError)


def is_zip(path: Location) -> bool:
    return path.suffix.lower() == ".zip" and path.is_file()


def unsupported(member: zipfile.ZipInfo) -> str | None:
    if member.flag_bits & _ENCRYPTED:
        return "needs a password"
    # For other methods zipfile puts no bound on the memory that unpacking takes.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        return "is compressed by a method other than deflate"
    return None


def _decode_name(member: zipfile.ZipInfo, encoding: str | None) -> str | None:
    """None where the name's encoding is unknown."""
    if member.flag_bits & _UTF8_NAME or member.filename.isascii():
        return member.filename
    # macOS and Linux write UTF-8 without saying so.
    with suppress(UnicodeError):
        return member.orig_filename.encode("cp437").decode(encoding or "utf-8")
    return None


def _name_of(member: zipfile.ZipInfo, encoding: str | None) -> str:
    return (
        (_decode_name(member, encoding) or member.filename).replace("\\", "/").lstrip("/").removeprefix("./")
    )


def _members_of(archive: zipfile.ZipFile, encoding: str | None) -> dict[str, zipfile.ZipInfo]:
    # Of two members with one name the later counts, as it does when the zip is unpacked.
    named = {_name_of(member, encoding): member for member in archive.infolist()}
    named = {name: member for name, member in named.items() if name and not name.endswith("/")}
    tops = {name.partition("/")[:2] for name in named if not holds_junk(name)}
    if len(tops) == 1:
        top, slash = tops.pop()
        if slash and not parse_split_name(top):
            return {name.removeprefix(f"{top}/"): member for name, member in named.items()}
    return named


@dataclass(frozen=True, slots=True)
class _Opened:
    archive: zipfile.ZipFile
    members: dict[str, zipfile.ZipInfo]
    remote: RemoteFile | None


def _open_zip(path: Location, encoding: str | None) -> _Opened:
    remote = None
    if not isinstance(path, Path):
        remote = RemoteFile(path.url, get_storage(path.url).stat(path.url))
        # Now, because zipfile would report a refusal as damage.
        remote.fetch(remote.size - _TAIL_BYTES, _TAIL_BYTES)
    try:
        archive = zipfile.ZipFile(remote.as_stream() if remote else str(path))
    except UsageError:
        raise
    except (*DAMAGE, ValueError):
        raise DataError(f"{path} is cut off or is no zip: download or make it again.") from None
    return _Opened(archive, _members_of(archive, encoding), remote)


class ZipTree(Tree):
    """If one folder holds everything, paths start inside it, unless it names a split."""

    def __init__(self, path: Location, encoding: str | None) -> None:
        self._path, self._encoding = path, encoding
        self._opened: _Opened | None = None
        self._opening = threading.Lock()

    def _open(self) -> _Opened:
        with self._opening:
            opened = self._opened = self._opened or _open_zip(self._path, self._encoding)
            return opened

    @property
    def _members(self) -> dict[str, zipfile.ZipInfo]:
        return (self._opened or self._open()).members

    def files(self, under: str = "", *, recursive: bool = True) -> Iterator[File | IgnoredFiles]:
        for path in self._members:
            if path.startswith(under):
                rest = path.removeprefix(under)
                yield (
                    IgnoredFiles() if holds_junk(rest) or ("/" in rest and not recursive) else self.file(path)
                )

    def garbled_names(self) -> Iterator[ItemWarning]:
        for path, member in self._members.items():
            if _decode_name(member, self._encoding) is None and not holds_junk(path):
                yield ItemWarning(
                    path,
                    f"Names in the zip are not {(self._encoding or 'utf-8').upper()}, so they may be garbled",
                    "set source.encoding to theirs, such as gbk, shift_jis or cp437",
                )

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
            opened = self._open()
            member = opened.members[path]
            if opened.remote:
                # One request a member, made outside the lock that zipfile holds while it reads.
                length = _HEADER_BYTES + len(member.filename.encode()) + member.compress_size
                opened.remote.fetch(member.header_offset, min(length, _LARGEST_FETCH))
            with opened.archive.open(member) as file:
                yield file
        except TransientError:
            # The zip may have been replaced, so the next try reads its directory again.
            self._opened = None
            raise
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

    def each(self, work: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        return map(work, inputs) if isinstance(self._path, Path) else thread_map(work, inputs)
