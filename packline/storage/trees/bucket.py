"""A tree of objects under a URL."""

import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import IO, Any

from packline.core.errors import Reason, Rejected
from packline.core.items import IgnoredFiles
from packline.core.own_files import MANIFEST, MANIFEST_START, SIDECAR
from packline.core.threads import thread_map
from packline.storage.backend import Denied, Object, get_storage
from packline.storage.remote_path import RemoteFile, RemotePath
from packline.storage.scratch import temporary_database, translate_full_disk
from packline.storage.trees.base import File, R, Skip, T, Tree, holds_junk, too_large
from packline.storage.urls import is_url

# A table may give each image a folder of its own. Past this many, their common parent is listed instead.
_FOLDERS_ONE_BY_ONE = 16
_LONGEST_KEY = 1024
_ROWS = 1000


class _ListingCache:
    """What listings have shown, kept on disk, so that looking up an object takes no request of its own."""

    def __init__(self, root: RemotePath) -> None:
        self._storage = get_storage(root.url)
        self._name_limit = root.name_limit
        self._lock = threading.RLock()
        self._database: sqlite3.Connection | None = None
        self._whole: list[str] = []
        self._shallow: list[str] = []

    def known(self, url: str) -> Object | None:
        rows = self._query("SELECT size, etag FROM objects WHERE url = ?", url)
        return Object("", *rows[0]) if rows else None

    def look_up(self, url: str) -> Object | None:
        folder = url.rpartition("/")[0]
        with self._lock:
            if folder not in self._shallow and not self._has_listed(folder):
                if len(self._shallow) < _FOLDERS_ONE_BY_ONE:
                    self._add(folder, self._storage.level(folder))
                    self._shallow.append(folder)
                else:
                    while not all(f"{other}/".startswith(f"{folder}/") for other in self._shallow):
                        folder = folder.rpartition("/")[0]
                    self._list(folder)
                    self._shallow.clear()
        return self.known(url)

    def under(self, folder: str, pattern: str = "*") -> Iterator[Object]:
        self._list(folder)
        query = f"SELECT * FROM objects WHERE url > ? AND url < ? AND url GLOB ? ORDER BY url LIMIT {_ROWS}"
        after = f"{folder}/"
        # "0" is the character after "/".
        while rows := self._query(query, after, f"{folder}0", pattern):
            yield from (Object(url[len(folder) + 1 :], size, etag) for url, size, etag in rows)
            after = rows[-1][0]

    def _has_listed(self, folder: str) -> bool:
        return any(f"{folder}/".startswith(f"{whole}/") for whole in self._whole)

    def _list(self, folder: str) -> None:
        with self._lock:
            if not self._has_listed(folder):
                self._add(folder, islice(self._storage.under(folder), self._name_limit))
                self._whole.append(folder)

    def _add(self, folder: str, listed: Iterable[Object]) -> None:
        if self._database is None:
            self._database = temporary_database(
                "CREATE TABLE objects (url TEXT PRIMARY KEY, size INTEGER, etag TEXT) WITHOUT ROWID"
            )
            weakref.finalize(self, self._database.close)
        rows = ((f"{folder}/{one.name}", one.size, one.etag) for one in listed if not one.name.endswith("/"))
        with translate_full_disk():
            self._database.executemany("INSERT OR REPLACE INTO objects VALUES (?, ?, ?)", rows)

    def _query(self, query: str, *values: str) -> list[Any]:
        with self._lock:
            return self._database.execute(query, values).fetchall() if self._database else []


def _describe(path: str, found: Object) -> File:
    return File(path, found.size, f"{found.size}:{found.etag}")


@contextmanager
def _reject_on_error(path: str) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Rejected(Reason.MISSING, f"there is no object {path}") from None
    except (Denied, PermissionError):
        raise Rejected(Reason.UNREADABLE, f"no permission to read {path}, or it is archived") from None


class BucketTree(Tree):
    """Safe from any thread. Reading lists nothing."""

    def __init__(self, root: RemotePath, skip: Skip = frozenset()) -> None:
        self._root = root
        self._skip = skip
        self._storage = get_storage(root.url)
        self._listings = _ListingCache(root)

    def files(self, under: str = "", *, recursive: bool = True) -> Iterator[File | IgnoredFiles]:
        folder = (self._root / under).url
        if not recursive:
            for one in self._storage.level(folder):
                is_stray = one.name.endswith("/") or holds_junk(one.name)
                yield IgnoredFiles() if is_stray else _describe(under + one.name, one)
            return
        outputs, last = self._outputs(folder), None
        for one in self._listings.under(folder):
            parts = one.name.split("/")
            above = ("/".join(parts[:depth]) for depth in range(1, len(parts)))
            output = next((name for name in above if name in outputs or name.endswith(SIDECAR)), None)
            if output is None:
                yield IgnoredFiles() if holds_junk(one.name) else _describe(under + one.name, one)
            elif output != last:
                last = output
                yield IgnoredFiles()

    def names(self, under: str = "") -> list[str]:
        return sorted({path.name for path in (self._root / under).glob("*")})

    def has_folder(self, path: str) -> bool:
        return (self._root / path).is_dir()

    def file(self, path: str) -> File:
        try:
            url = self._url(path)
        except Rejected as problem:
            return File(path, problem=problem)
        if found := self._listings.look_up(url):
            return _describe(path, found)
        return File(path, problem=Rejected(Reason.MISSING, f"there is no object {path}"))

    @contextmanager
    def open(self, path: str) -> Iterator[IO[bytes]]:
        with _reject_on_error(path):
            url = self._url(path)
            with RemoteFile(url, self._listings.known(url) or self._storage.stat(url)) as file:
                # Now, because zipfile would report a refusal as damage.
                file.fetch(0)
                yield file.as_stream()

    def read(self, path: str, max_bytes: int) -> bytes:
        with _reject_on_error(path):
            data = self._storage.read_within(self._url(path), max_bytes)
        if data is None:
            raise too_large(path, max_bytes)
        return data

    def part(self, path: str, offset: int, length: int) -> bytes:
        with _reject_on_error(path):
            return self._storage.read(self._url(path), range(offset, offset + length))

    def each(self, work: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        return thread_map(work, inputs)

    def _url(self, path: str) -> str:
        """A table may name objects anywhere in its own bucket, and none outside it."""
        bucket = self._root.bucket
        url = path if is_url(path) else (self._root / path).url
        if not url.startswith(f"{bucket}/"):
            raise Rejected(Reason.MISSING, f"the path is not in {bucket}")
        key = url[len(bucket) + 1 :]
        encoded = key.encode(errors="replace")
        if not 0 < len(encoded) <= _LONGEST_KEY or "\0" in key or encoded.decode() != key:
            raise Rejected(Reason.MISSING, f"no object can be named {path!r}")
        return url

    def _outputs(self, folder: str) -> set[str]:
        """The folders below this one that hold packline's output, finished or not."""
        start = f"{folder}/"
        found = {
            url.removeprefix(start) for url in self._skip if isinstance(url, str) and url.startswith(start)
        }
        for pattern in ("*/.work/lease", "*/.work/claims/*", "*/.work/packline.lock"):
            found |= {one.name.rpartition("/.work/")[0] for one in self._listings.under(folder, pattern)}
        # Only a manifest with an index beside it is worth a request.
        indexed = {one.name.rpartition("/index/")[0] for one in self._listings.under(folder, "*/index/*")}
        for name in indexed - found:
            if self._listings.known(f"{start}{name}/{MANIFEST}") and has_manifest(RemotePath(start + name)):
                found.add(name)
        return found


def has_manifest(folder: RemotePath) -> bool:
    try:
        return bool(MANIFEST_START.match(BucketTree(folder).part(MANIFEST, 0, 256)))
    except Rejected:
        return False
