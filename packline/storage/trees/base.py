"""Named files under one root, on disk, at a URL or in a zip, behind one interface."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Protocol, TypeVar

from packline.core.errors import Reason, Rejected
from packline.core.items import Id, IgnoredFiles, Item
from packline.storage.remote_path import RemotePath

Location = Path | RemotePath
# packline's own output: paths, and URLs.
Skip = frozenset[Path | str]

T = TypeVar("T")
R = TypeVar("R")

_JUNK = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"})


@dataclass(slots=True)
class File:
    """`path` is relative to the root, with forward slashes. A folder that can't be listed ends in one."""

    path: str
    size: int = 0
    fingerprint: str = ""
    problem: Rejected | None = None
    stamp: str = ""

    def as_item(self, id: Id, split: str | None, fields: Mapping[str, Any]) -> Item:
        return Item(
            id=id,
            location=self.path,
            fingerprint=self.fingerprint,
            stamp=self.stamp,
            size=self.size,
            split=split,
            fields=fields,
            problem=self.problem,
        )


class Tree(Protocol):
    def files(self, under: str = "", *, recursive: bool = True) -> Iterator[File | IgnoredFiles]:
        """Everything under a folder (`""` or `"a/b/"`), in no special order, with junk only counted."""

    def names(self, under: str = "") -> list[str]:
        """The sorted names directly in a folder. Empty if there is no such folder."""

    def has_folder(self, path: str) -> bool: ...

    def file(self, path: str) -> File:
        """One file, with `problem` set if it is absent."""

    def open(self, path: str) -> AbstractContextManager[IO[bytes]]:
        """Open a file. Faults of the file itself, then or while it is read, raise Rejected."""

    def read(self, path: str, max_bytes: int) -> bytes: ...

    def prefetch(self, path: str) -> None:
        """Start fetching a file that will be read soon, where that is possible."""
        return

    def each(self, work: Callable[[T], R], inputs: Iterable[T]) -> Iterator[R]:
        """`map`, for work that reads this tree. Where a read is a request, it runs on several threads."""
        return map(work, inputs)


def find(tree: Tree, path: str) -> File:
    """The file that a table or an annotation names, though padded or with its accents composed otherwise."""
    file = tree.file(path)
    if file.problem and file.problem.reason is Reason.MISSING:
        bare = path.strip()
        for spelling in (bare, unicodedata.normalize("NFC", bare), unicodedata.normalize("NFD", bare)):
            if spelling != path and not (found := tree.file(spelling)).problem:
                return found
    return file


def is_junk(name: str) -> bool:
    """Hidden names, and what file managers and archivers leave behind."""
    return name.startswith(".") or name.lower() in _JUNK


def holds_junk(path: str) -> bool:
    return any(map(is_junk, path.split("/")))


def suffix_of(path: str) -> str:
    """The extension in lower case, with no dot."""
    _, dot, suffix = path.rpartition(".")
    return suffix.lower() if dot and "/" not in suffix else ""


def stem_of(path: str) -> str:
    """The whole path without its extension."""
    return path.rpartition(".")[0] if suffix_of(path) else path


def too_large(what: str, max_bytes: int) -> Rejected:
    return Rejected(Reason.TOO_LARGE, f"{what} has over {max_bytes:,} bytes: raise source.max_bytes")
