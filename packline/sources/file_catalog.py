"""Every file of a tree, on disk, for sources that match files with each other. It knows which were used."""

import json
import posixpath
import sqlite3
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import IgnoredFiles, SkippedFile
from packline.sources.sniffing import is_image
from packline.sources.warning_groups import unused
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import File, Tree, stem_of, suffix_of

IMAGE = "image"  # stands in place of a suffix

_SCHEMA = """CREATE TABLE files (path BLOB PRIMARY KEY, size INTEGER, fingerprint TEXT, stamp TEXT, problem TEXT,
    kind BLOB, name BLOB, used INTEGER) WITHOUT ROWID"""


def _name_of(path: str) -> bytes:
    return packed(unicodedata.normalize("NFC", posixpath.basename(path)))


class FileCatalog:
    def __init__(self, tree: Tree, database: sqlite3.Connection, under: str) -> None:
        self.tree, self._database, self._junk = tree, database, 0
        database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?, ?, 0)", self._rows(under))
        database.execute("CREATE INDEX by_name ON files (name, kind)")

    def _rows(self, under: str) -> Iterator[tuple[Any, ...]]:
        def judged(file: File | IgnoredFiles) -> tuple[File | IgnoredFiles, bool]:
            return file, isinstance(file, File) and (file.path.endswith("/") or is_image(self.tree, file))

        for file, is_picture in self.tree.each(judged, self.tree.files(under)):
            if isinstance(file, IgnoredFiles):
                self._junk += file.count
                continue
            problem = json.dumps(file.problem.args) if file.problem else ""
            kind = packed(IMAGE if is_picture else f".{suffix_of(file.path)}")
            yield (
                packed(file.path),
                file.size,
                file.fingerprint,
                file.stamp,
                problem,
                kind,
                _name_of(stem_of(file.path)),
            )

    def _files(self, where: str, *values: bytes) -> Iterator[File]:
        sql = f"SELECT path, size, fingerprint, stamp, problem FROM files WHERE {where} ORDER BY path"
        for path, size, fingerprint, stamp, problem in self._database.execute(sql, values):
            reason, detail = json.loads(problem) if problem else (None, "")
            yield File(unpacked(path), size, fingerprint, reason and Rejected(Reason(reason), detail), stamp)

    def of_kind(self, kind: str, *, unused_only: bool = False) -> Iterator[File]:
        """`IMAGE`, or an ending such as `.txt`. In plain string order."""
        return self._files(f"kind = ? {'AND NOT used' * unused_only}", packed(kind))

    def with_stem(self, stem: str, kind: str) -> list[File]:
        """By the whole path without its ending."""
        start = packed(f"{stem}.")
        found = self._files("path > ? AND path < ? AND +kind = ?", start, start[:-1] + b"/", packed(kind))
        return [file for file in found if stem_of(file.path) == stem]

    def starting_with(self, start: str) -> Iterator[File]:
        return self._files(
            "path >= ? AND path < ? AND +kind = ?", packed(start), packed(start) + b"\xff", packed(IMAGE)
        )

    def named(self, name: str, kind: str = IMAGE) -> list[File]:
        """In any folder. The name may lack its ending."""
        return list(self._files("name = ? AND kind = ?", _name_of(name), packed(kind))) or [
            file
            for file in self._files("name = ? AND kind = ?", _name_of(stem_of(name)), packed(kind))
            if _name_of(file.path) == _name_of(name)
        ]

    def closest(self, path: str, kind: str = IMAGE) -> list[File]:
        """The files of that name which have the most of the path's end in common with it."""
        found = self.named(path, kind)
        wanted = path.split("/")[-2::-1]
        common = [len(posixpath.commonprefix([wanted, file.path.split("/")[-2::-1]])) for file in found]
        return [file for file, length in zip(found, common, strict=True) if length == max(common)]

    def find(self, path: str) -> File:
        """The one image that a path from another machine, or a bare id, can mean."""
        found = self.closest(path.strip())
        if len(found) == 1:
            return found[0]
        fault = f"{path} could be {found[0].path} or {found[1].path}" if found else f"there is no file {path}"
        return File(path, problem=Rejected(Reason.MISSING, fault))

    def use(self, path: str) -> bool:
        """Returns whether that is its first use."""
        return bool(
            self._database.execute(
                "UPDATE files SET used = 1 WHERE path = ? AND NOT used", (packed(path),)
            ).rowcount
        )

    def rest(self, why: str, advice: str) -> Iterator[IgnoredFiles | SkippedFile]:
        """Whatever was not used. The words are for the images."""
        yield IgnoredFiles(self._junk)
        for path, kind in self._database.execute("SELECT path, kind FROM files WHERE NOT used"):
            yield (
                SkippedFile(unpacked(path), why, advice)
                if unpacked(kind) == IMAGE
                else unused(unpacked(path))
            )


@contextmanager
def catalog_of(tree: Tree, under: str = "") -> Iterator[FileCatalog]:
    with scratch(_SCHEMA) as database:
        yield FileCatalog(tree, database, under)
