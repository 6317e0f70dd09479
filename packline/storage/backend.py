"""What one kind of storage must do. Each call retries its own requests, and is safe from any thread."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import xxhash

from packline.core.errors import TransientError, UsageError

# An object above this size travels in parts of this size, so that a failed request loses little.
PART_BYTES = 16 << 20


@dataclass(frozen=True, slots=True)
class Object:
    """`etag` changes with the content. Where the storage gives no version, it is a digest of the bytes."""

    name: str
    size: int
    etag: str


@dataclass(frozen=True, slots=True)
class Version:
    """A small object as it is now. `age` is in seconds by the server's clock, or 0 where that is unknown."""

    data: bytes
    etag: str
    age: float


class Denied(UsageError):
    """The credentials are good, but may not do this to this object."""


class Storage(Protocol):
    """A call that needs an object raises FileNotFoundError without one."""

    def stat(self, url: str) -> Object | None:
        """The object at this very URL, with an empty name."""

    def under(self, url: str) -> Iterator[Object]:
        """Everything below the URL in a fixed order, with any folder markers: their names end in a slash."""

    def level(self, url: str, start: str = "") -> Iterator[Object]:
        """The objects and folders directly below the URL whose names start so. A folder's ends in a slash."""

    def holds_anything(self, url: str) -> bool: ...

    def read_within(self, url: str, max_bytes: int) -> bytes | None:
        """None for a larger object, which is not fetched."""

    def read(self, url: str, span: range | None = None, etag: str | None = None) -> bytes:
        """A span is cut at the object's end. An `etag` that is seen to be out of date raises TransientError."""

    def write(self, url: str, data: bytes) -> None: ...

    def upload(self, path: Path, url: str) -> None: ...

    def copy(self, source: str, target: str, size: int) -> None: ...

    def remove(self, urls: Iterable[str]) -> None: ...

    def version(self, url: str) -> Version | None: ...

    def write_if(self, url: str, data: bytes, etag: str | None) -> str | None:
        """Replace that version, or with no ETag create the object. Returns the new ETag, or None if refused."""

    def remove_if(self, url: str, etag: str) -> None: ...

    def enforces_conditions(self, url: str, data: bytes) -> bool:
        """Whether the server itself settles a race of two `write_if`s. The object must hold `data`, and keeps it."""


def get_storage(url: str) -> Storage:
    scheme = url.partition("://")[0]
    if scheme in ("s3", "s3a"):
        from packline.storage.s3 import S3

        return S3()
    if scheme in ("http", "https"):
        from packline.storage.web import WebStorage

        return WebStorage()
    from packline.storage.fsspec_backend import FsspecStorage

    return FsspecStorage(scheme)


def changed_error(url: str) -> TransientError:
    return TransientError(f"{url} changed while it was read: run the same command again.")


def content_version(pieces: Iterable[bytes]) -> tuple[int, str]:
    """An object's size, and a stand-in for its ETag."""
    size, digest = 0, xxhash.xxh3_128()
    for piece in pieces:
        size += len(piece)
        digest.update(piece)
    return size, digest.hexdigest()


def walk_levels(storage: Storage, url: str) -> Iterator[Object]:
    """`under`, for storage that lists a level at a time."""
    for one in storage.level(url):
        if one.name.endswith("/"):
            for inner in walk_levels(storage, f"{url}/{one.name[:-1]}"):
                yield Object(one.name + inner.name, inner.size, inner.etag)
        yield one


def split_range(size: int, step: int) -> list[range]:
    return [range(start, min(start + step, size)) for start in range(0, size, step)]
