"""Any other file system that fsspec knows. It has no conditional requests, so a lease is less strict here."""

import errno
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import fsspec
import xxhash

from packline.core.errors import PacklineError, UsageError
from packline.storage.backend import PART_BYTES, Denied, Object, Version, content_version, walk_levels
from packline.storage.retries import RetryableError, retry

T = TypeVar("T")

# What file systems call the thing that changes with an object's content, best first.
_VERSION_FIELDS = (
    *("etag", "ETag", "md5Hash", "generation", "blob_id", "sha"),
    *("mtime", "last_modified", "LastModified", "modificationTime", "modified", "modify", "created"),
)
_LASTING = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.ENAMETOOLONG, errno.EEXIST}


class FsspecStorage:
    def __init__(self, scheme: str) -> None:
        if scheme not in fsspec.available_protocols() and scheme not in fsspec.registry:
            raise UsageError(f"{scheme}:// is not a kind of storage that fsspec knows: use a path, or s3://.")
        try:
            fsspec.get_filesystem_class(scheme)
        except ImportError as error:
            raise UsageError(f"{scheme}:// needs another package. {str(error).rstrip('.')}.") from None

    def _call(self, url: str, work: Callable[[Any, str], T]) -> T:
        """`work` is given the file system and the URL's path in it."""

        def attempt() -> T:
            try:
                return work(*fsspec.url_to_fs(url, use_listings_cache=False))
            except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), url) from None
            except PermissionError:
                raise Denied(f"Access to {url} is denied: check the credentials and permissions.") from None
            except PacklineError:
                raise
            except (NotImplementedError, TypeError, ValueError, ImportError) as error:
                raise UsageError(
                    f"fsspec cannot do this with {url} ({type(error).__name__}): check the URL and its settings."
                ) from None
            except Exception as error:  # each file system has errors of its own
                if isinstance(error, OSError) and error.errno in _LASTING:
                    raise
                raise RetryableError(type(error).__name__) from None

        return retry(url, attempt)

    def _create(self, url: str, work: Callable[[Any, str], T]) -> T:
        def in_its_folder(files: Any, path: str) -> T:
            files.makedirs(path.rpartition("/")[0] or "/", exist_ok=True)
            return work(files, path)

        return self._call(url, in_its_folder)

    def stat(self, url: str) -> Object | None:
        try:
            info = self._call(url, lambda files, path: files.info(path))
        except FileNotFoundError:
            return None
        return self._describe(url, "", info) if info["type"] == "file" else None

    def _describe(self, url: str, name: str, info: dict[str, Any]) -> Object:
        def measured(files: Any, path: str) -> Object:
            with files.open(path, "rb") as file:
                return Object(name, *content_version(iter(lambda: file.read(PART_BYTES), b"")))

        version = next((info[field] for field in _VERSION_FIELDS if info.get(field)), "")
        if not version and info["type"] != "directory":
            # Whoever reads it is told what is wrong.
            with suppress(FileNotFoundError, Denied):
                return self._call(url, measured)
        return Object(name, info.get("size") or 0, str(version).strip('"'))

    def under(self, url: str) -> Iterator[Object]:
        return walk_levels(self, url)

    def level(self, url: str, start: str = "") -> Iterator[Object]:
        for name, info in sorted(self._entries(url).items()):
            if name.startswith(start):
                yield self._describe(f"{url}/{name}", name, info)

    def holds_anything(self, url: str) -> bool:
        return bool(self._entries(url))

    def _entries(self, url: str) -> dict[str, dict[str, Any]]:
        def listed(files: Any, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
            for info in files.ls(path, detail=True):
                # A file lists as itself.
                if info["name"].strip("/") != path.strip("/"):
                    name = info["name"].rstrip("/").rpartition("/")[2]
                    yield f"{name}/" if info["type"] == "directory" else name, info

        try:
            return self._call(url, lambda *place: dict(listed(*place)))
        except FileNotFoundError:
            return {}

    def read_within(self, url: str, max_bytes: int) -> bytes | None:
        found = self.stat(url)
        return None if found and found.size > max_bytes else self.read(url)

    def read(self, url: str, span: range | None = None, etag: str | None = None) -> bytes:
        start, end = (None, None) if span is None else (span.start, span.stop)
        data: bytes = self._call(url, lambda files, path: files.cat_file(path, start=start, end=end))
        return data

    def write(self, url: str, data: bytes) -> None:
        self._create(url, lambda files, path: files.pipe_file(path, data))

    def upload(self, path: Path, url: str) -> None:
        self._create(url, lambda files, target: files.put_file(str(path), target))

    def copy(self, source: str, target: str, size: int) -> None:
        self._create(target, lambda files, path: files.cp_file(fsspec.url_to_fs(source)[1], path))

    def remove(self, urls: Iterable[str]) -> None:
        for url in urls:
            with suppress(FileNotFoundError):
                if url.endswith("/"):
                    self._call(url, lambda files, path: files.rmdir(path))
                else:
                    self._call(url, lambda files, path: files.rm_file(path))

    def version(self, url: str) -> Version | None:
        try:
            data = self.read(url)
        except FileNotFoundError:
            return None
        return Version(data, xxhash.xxh3_128_hexdigest(data), 0.0)

    def write_if(self, url: str, data: bytes, etag: str | None) -> str | None:
        def written(files: Any, path: str) -> bool:
            try:
                files.pipe_file(path, data, mode="overwrite" if etag else "create")
            except FileExistsError:
                return False
            return True

        present = self.version(url)
        if (present.etag if present else None) != etag or not self._create(url, written):
            return None
        return xxhash.xxh3_128_hexdigest(data)

    def remove_if(self, url: str, etag: str) -> None:
        if (present := self.version(url)) and present.etag == etag:
            self.remove([url])

    def enforces_conditions(self, url: str, data: bytes) -> bool:
        return False
