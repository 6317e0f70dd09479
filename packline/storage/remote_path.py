"""As much of `pathlib.Path` and of an open file as lets the same code read a disk or a URL."""

import errno
import io
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath
from typing import IO, cast

from packline.storage.backend import Denied, Object, changed_error, get_storage

_FIRST_WINDOW = 64 << 10
_LARGEST_WINDOW = 8 << 20


@dataclass(frozen=True)
class RemotePath:
    """What it learns of its URL it keeps, so it is made anew for each listing."""

    url: str
    # When set, a listing stops after this many names: enough to guess what kind of source this is.
    name_limit: int | None = None

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, path: str) -> "RemotePath":
        """`..` stops at the bucket. Empty parts stay, because a key may have them."""
        scheme, _, rest = self.url.partition("://")
        parts = rest.split("/")
        for part in path.removesuffix("/").split("/") if path else ():
            if part == "..":
                del parts[max(1, len(parts) - 1) :]
            elif part != ".":
                parts.append(part)
        url = f"{scheme}://{'/'.join(parts)}"
        return self if url == self.url else replace(self, url=url)

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> "RemotePath":
        return self / ".."

    @property
    def bucket(self) -> str:
        return "/".join(self.url.split("/", 3)[:3])

    def resolve(self) -> "RemotePath":
        return self

    @cached_property
    def described(self) -> Object | None:
        return get_storage(self.url).stat(self.url)

    def is_file(self) -> bool:
        return self.described is not None

    def is_dir(self) -> bool:
        return self._holds_anything

    @cached_property
    def _holds_anything(self) -> bool:
        try:
            return get_storage(self.url).holds_anything(self.url)
        except Denied:
            return False

    def glob(self, pattern: str) -> Iterator["RemotePath"]:
        """One level only, and `*` is the only wildcard."""
        for one in islice(get_storage(self.url).level(self.url, pattern.partition("*")[0]), self.name_limit):
            if fnmatchcase(name := one.name.rstrip("/"), pattern):
                yield self / name

    def open(self, mode: str = "rb") -> IO[bytes]:
        return RemoteFile(self.url, self.described).as_stream()


class _Cursor(threading.local):
    position = 0
    # The bytes fetched last, and where they start.
    window = b""
    start = 0


class RemoteFile(io.BufferedIOBase):
    """One version of an object, read by ranges. Each thread has a position of its own.

    As with a file on disk, a lost object raises FileNotFoundError and a forbidden one PermissionError.
    """

    def __init__(self, url: str, described: Object | None) -> None:
        if described is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url)
        self._url = url
        self._storage = get_storage(url)
        self._etag = described.etag
        self._at = _Cursor()
        self.size = described.size

    def as_stream(self) -> IO[bytes]:
        return cast(IO[bytes], self)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._at.position, self.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL), self._url)
        self._at.position = position
        return position

    def fetch(self, start: int, length: int = _FIRST_WINDOW) -> None:
        """Get in one request what this thread is about to read."""
        span = range(max(start, 0), min(start + length, self.size))
        try:
            window = self._storage.read(self._url, span, self._etag)
        except Denied:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), self._url) from None
        if len(window) != len(span):
            raise changed_error(self._url)
        self._at.window, self._at.start = window, span.start

    def read(self, size: int | None = -1) -> bytes:
        at = self._at
        stop = self.size if size is None or size < 0 else min(at.position + size, self.size)
        pieces = []
        while at.position < stop:
            end = at.start + len(at.window)
            if not at.start <= at.position < end:
                # The longer it is read straight through, the more each request brings.
                ahead = min(4 * len(at.window), _LARGEST_WINDOW) if at.position == end else 0
                self.fetch(at.position, max(stop - at.position, ahead, _FIRST_WINDOW))
            pieces.append(at.window[at.position - at.start : stop - at.start])
            at.position += len(pieces[-1])
        return b"".join(pieces)

    def read1(self, size: int = -1) -> bytes:
        return self.read(size)
