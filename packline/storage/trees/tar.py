"""A tree of files in a tar, read in place. No member is ever written under its own name."""

import functools
import io
import itertools
import os
import re
import sqlite3
import tarfile
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from packline.core.errors import DataError, Reason, Rejected
from packline.core.items import IgnoredFiles
from packline.core.splits import parse_split_name
from packline.storage.compressed import decompress_blocks, is_compressed, unpack
from packline.storage.scratch import from_blob, temporary_database, to_blob
from packline.storage.temp_files import make_once, temp_path_for
from packline.storage.trees.base import File, Location, Tree, holds_junk, too_large
from packline.storage.trees.roots import folder_tree
from packline.storage.trees.tar_members import Member, members_of

_NAME = re.compile(r"(?i).*\.(tar(\.(gz|bz2|xz|zst))?|tgz|tbz2?|txz)")
_FIRST_MEMBERS, _FIRST_BYTES = 20_000, 64 << 20
_SCHEMA = """CREATE TABLE members (path BLOB PRIMARY KEY ON CONFLICT REPLACE, start INTEGER, size INTEGER, time TEXT)
    WITHOUT ROWID;"""
_LONGEST_LINK_CHAIN = 8
_BEYOND = b"\xff"


def is_tar(path: Location) -> bool:
    return bool(_NAME.fullmatch(path.name)) and path.is_file()


def _fill(db: sqlite3.Connection, members: Iterable[Member]) -> None:
    def insert(one: Member) -> bool:
        """Returns whether it is a link whose target has not come yet."""
        sql = "SELECT * FROM members WHERE path = ? AND start NOT NULL"
        target = one.link and db.execute(sql, (to_blob(one.link),)).fetchone()
        db.execute("INSERT INTO members VALUES (?, ?, ?, ?)", (to_blob(one.path), *(target or one)[1:4]))
        return bool(one.link and not target)

    waiting = list(filter(insert, members))
    for _ in range(_LONGEST_LINK_CHAIN):
        waiting = list(filter(insert, waiting))


def _is_packed(path: Location, file: IO[bytes]) -> bool:
    head = file.read(tarfile.BLOCKSIZE)
    return head[257:262] != b"ustar" and is_compressed(path.name, head)


def _version(path: Location) -> str:
    file = folder_tree(path.parent).file(path.name)
    return f"{file.fingerprint} {file.stamp}"


def open_tar(path: Location, encoding: str | None, work: str) -> "TarTree":
    """The list of members is made once for all of a run's processes, and so is any copy."""
    key, plain = f"{path} {(version := _version(path))}", path
    with path.open("rb") as file:
        is_packed = _is_packed(path, file)
    if is_packed or not isinstance(plain, Path):
        plain = make_once(temp_path_for(work, key, ".tar"), lambda draft: unpack(path, draft))

    def list_members(draft: Path) -> None:
        with closing(sqlite3.connect(draft)) as db, db, plain.open("rb") as file:
            db.executescript(f"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; {_SCHEMA}")
            try:
                _fill(db, members_of(file, encoding or "utf-8"))
            except tarfile.TarError:
                raise DataError(f"{path} is cut off or is no tar: download or make it again.") from None

    members = sqlite3.connect(
        make_once(temp_path_for(work, key, ".members"), list_members), check_same_thread=False
    )
    return TarTree(path.name, os.open(plain, os.O_RDONLY), members, version)


def open_tar_start(path: Location, encoding: str | None) -> "TarTree":
    return _open_tar_start(path, encoding, _version(path))


@functools.lru_cache(maxsize=1)
def _open_tar_start(path: Location, encoding: str | None, version: str) -> "TarTree":
    with path.open("rb") as file, tempfile.TemporaryFile() as copy:
        is_packed, members = _is_packed(path, file), temporary_database(_SCHEMA)
        file.seek(0)
        plain = copy if is_packed or not isinstance(path, Path) else file
        if plain is copy:
            blocks = decompress_blocks(file) if is_packed else iter(lambda: file.read(1 << 20), b"")
            copy.writelines(itertools.takewhile(lambda _: copy.tell() < _FIRST_BYTES, blocks))
            copy.seek(0)
        with suppress(tarfile.TarError):
            _fill(members, itertools.islice(members_of(plain, encoding or "utf-8"), _FIRST_MEMBERS))
        return TarTree(path.name, os.dup(plain.fileno()), members, version)


class TarTree(Tree):
    """If one folder holds everything, paths start inside it, unless it names a split."""

    def __init__(self, name: str, descriptor: int, members: sqlite3.Connection, version: str) -> None:
        self._name, self._descriptor, self._members, self._version = name, descriptor, members, version
        weakref.finalize(self, os.close, descriptor)
        self._lock, self.top = threading.Lock(), ""
        tops = list(itertools.islice((name for name in self._level("") if not holds_junk(name)), 2))
        if len(tops) == 1 and tops[0].endswith("/") and not parse_split_name(tops[0][:-1]):
            self.top = tops[0]

    def _rows(self, where: str, *paths: bytes) -> list[tuple[bytes, int | None, int, str]]:
        with self._lock:
            return self._members.execute(f"SELECT * FROM members WHERE {where}", paths).fetchall()

    def _level(self, under: str) -> Iterator[str]:
        """Those of folders end in a slash."""
        start = after = to_blob(self.top + under)
        while rows := self._rows("path > ? AND path < ? LIMIT 1", after, start + _BEYOND):
            name, slash, _ = rows[0][0][len(start) :].partition(b"/")
            yield from_blob(name + slash)
            after = start + name + (slash and slash + _BEYOND)

    def _file(self, path: str, start: int | None, size: int, time: str) -> File:
        if start is None:
            return File(
                path, problem=Rejected(Reason.UNSUPPORTED, f"{path} is no plain file in {self._name}")
            )
        return File(path, size, f"{size}:{time}", None, self._version)

    def files(self, under: str = "", *, recursive: bool = True) -> Iterator[File | IgnoredFiles]:
        start = after = to_blob(self.top + under)
        while rows := self._rows("path > ? AND path < ? LIMIT 1000", after, start + _BEYOND):
            for after, *place in rows:
                rest = from_blob(after[len(start) :])
                is_junk = holds_junk(rest) or ("/" in rest and not recursive)
                yield IgnoredFiles() if is_junk else self._file(under + rest, *place)  # type: ignore[arg-type]

    def names(self, under: str = "") -> list[str]:
        return sorted(name.rstrip("/") for name in self._level(under))

    def has_folder(self, path: str) -> bool:
        return any(self._level(path))

    def file(self, path: str) -> File:
        for _, *place in self._rows("path = ?", to_blob(self.top + path)):
            return self._file(path, *place)  # type: ignore[arg-type]
        return File(path, problem=Rejected(Reason.MISSING, f"{self._name} holds no {path}"))

    def _span(self, path: str) -> tuple[int, int]:
        for _, start, size, _ in self._rows("path = ? AND start NOT NULL", to_blob(self.top + path)):
            return start or 0, size
        raise self.file(path).problem or Rejected(Reason.MISSING, path)

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        yield io.BufferedReader(_Member(self._descriptor, *self._span(path)))

    def read(self, path: str, max_bytes: int) -> bytes:
        start, size = self._span(path)
        if size > max_bytes:
            raise too_large(path, max_bytes)
        return os.pread(self._descriptor, size, start)


class _Member(io.RawIOBase):
    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor, self._start, self._size, self._at = descriptor, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        room = memoryview(buffer)[: max(0, self._size - self._at)]
        self._at += (count := os.preadv(self._descriptor, [room], self._start + self._at))
        return count
