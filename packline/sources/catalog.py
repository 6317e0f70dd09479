"""Every file of a source, in SQLite, so that any number can be sorted and matched. It knows which were used."""

import json
import posixpath
import sqlite3
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from packline.core.errors import Reason, Rejected
from packline.core.items import IgnoredFiles, SkippedFile
from packline.core.splits import parse_plain_split
from packline.sources.folders import Folder, folder_of
from packline.sources.sniffing import is_image
from packline.sources.unused_files import describe_unused
from packline.storage.scratch import from_blob, open_scratch, to_blob
from packline.storage.trees.base import File, Tree, stem_of, suffix_of

# The kind of the files that become items. Any other file's kind is its suffix, such as `.txt`.
IMAGE = ""

# Images have no index until one is needed, since a folder of them is only read in order.
_SCHEMA = """
    CREATE TABLE files (path BLOB, size TEXT, fingerprint TEXT, stamp TEXT, problem TEXT, kind TEXT);
    CREATE INDEX others ON files (kind) WHERE kind != '';
    CREATE TABLE keys (role TEXT, key BLOB, file INTEGER, PRIMARY KEY (role, key, file)) WITHOUT ROWID;
    CREATE TABLE used (path BLOB PRIMARY KEY) WITHOUT ROWID;
"""
_BY_KEY = "rowid IN (SELECT file FROM keys WHERE role = ? AND {})"


def _name_of(path: str) -> str:
    return unicodedata.normalize("NFC", posixpath.basename(path))


class FileCatalog:
    def __init__(
        self,
        database: sqlite3.Connection,
        tree: Tree,
        under: str,
        *,
        recursive: bool = True,
        is_item: Callable[[Tree, File], bool] = is_image,
    ) -> None:
        self._database, self._junk, self._roles = database, 0, set[str]()
        # Those that hold images.
        self.folders: set[Folder] = set()

        def classify(file: File | IgnoredFiles) -> tuple[File | IgnoredFiles, bool]:
            return file, isinstance(file, File) and (file.path.endswith("/") or is_item(tree, file))

        classified = tree.each(classify, tree.files(under, recursive=recursive))
        database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", self._make_rows(classified))

    def _make_rows(self, classified: Iterator[tuple[File | IgnoredFiles, bool]]) -> Iterator[tuple[Any, ...]]:
        last_folder = None
        for file, is_item in classified:
            if isinstance(file, IgnoredFiles):
                self._junk += file.count
                continue
            if is_item and (folder := file.path.rpartition("/")[0]) != last_folder:
                self.folders.add(folder_of(file.path))
                last_folder = folder
            problem = json.dumps(file.problem.args) if file.problem else ""
            kind = IMAGE if is_item else ascii(f".{suffix_of(file.path)}")[1:-1]
            # sqlite3 binds a bytearray more quickly than bytes.
            yield bytearray(to_blob(file.path)), str(file.size), file.fingerprint, file.stamp, problem, kind

    def _select(self, where: str, *values: str | bytes) -> Iterator[File]:
        sql = f"SELECT path, size, fingerprint, stamp, problem FROM files WHERE {where} ORDER BY path"
        for path, size, fingerprint, stamp, problem in self._database.execute(sql, values):
            error = Rejected(Reason((args := json.loads(problem))[0]), args[1]) if problem else None
            yield File(from_blob(path), int(size), fingerprint, error, stamp)

    def of_kind(self, kind: str = IMAGE, *, unused_only: bool = False) -> Iterator[File]:
        """Yield the files in plain string order."""
        where = "kind = ?" + " AND kind != ''" * bool(kind) + " AND path NOT IN used" * unused_only
        return self._select(where, kind)

    def images_ending(self, *endings: str) -> Iterator[File]:
        for ending in endings:
            yield from self._select(
                f"kind = '' AND lower(CAST(substr(path, {-len(ending)}) AS TEXT)) = ?", ending
            )

    def has_namesakes(self) -> bool:
        """Whether the first image's name recurs. It is a quick test, which needs no index."""
        sql = "SELECT path FROM files WHERE kind = '' AND instr(path, ?) LIMIT 2"
        firsts = [from_blob(path) for (path,) in self._database.execute(sql, (b"/",))]
        names = (to_blob(f"/{posixpath.basename(stem_of(path))}.") for path in firsts)
        return any(len(self._database.execute(sql, (name,)).fetchall()) > 1 for name in names)

    def index_by(self, role: str, kind: str, key_of: Callable[[str], str | None]) -> None:
        """Give each file of a kind a key, by its path, for `with_key` to look up. A role is indexed once."""
        if role not in self._roles:
            self._roles.add(role)
            paths = self._database.execute("SELECT path, rowid FROM files WHERE kind = ?", (kind,))
            keys = ((key_of(from_blob(path)), row) for path, row in paths)
            rows = ((role, to_blob(key), row) for key, row in keys if key is not None)
            self._database.executemany("INSERT INTO keys VALUES (?, ?, ?)", rows)

    def with_key(self, role: str, key: str) -> list[File]:
        return list(self._select(_BY_KEY.format("key = ?"), role, to_blob(key)))

    def unused_with_role(self, role: str) -> Iterator[File]:
        return self._select(_BY_KEY.format("1") + " AND path NOT IN used", role)

    def with_stem(self, stem: str, kind: str) -> list[File]:
        """Find files by their whole path without its suffix."""
        self.index_by(f"stem {kind}", kind, stem_of)
        return self.with_key(f"stem {kind}", stem)

    def starting_with(self, start: str) -> Iterator[File]:
        self.index_by("path", IMAGE, str)
        return self._select(
            _BY_KEY.format("key >= ? AND key < ?"), "path", to_blob(start), to_blob(start) + b"\xff"
        )

    def named(self, name: str, kind: str = IMAGE) -> list[File]:
        """Find files in any folder. The name may lack its suffix."""
        self.index_by(role := f"name {kind}", kind, lambda path: _name_of(stem_of(path)))
        return self.with_key(role, _name_of(name)) or [
            file
            for file in self.with_key(role, _name_of(stem_of(name)))
            if _name_of(file.path) == _name_of(name)
        ]

    def closest(self, path: str, kind: str = IMAGE) -> list[File]:
        """Find the files of that name whose folders end most like the path's."""
        found = self.named(path, kind)
        wanted = path.split("/")[-2::-1]
        common = [len(posixpath.commonprefix([wanted, file.path.split("/")[-2::-1]])) for file in found]
        return [file for file, length in zip(found, common, strict=True) if length == max(common)]

    def at(self, path: str) -> list[File]:
        """Find images by their whole path, which may lack its suffix."""
        same = (file for file in self.with_stem(stem_of(path), IMAGE) if file.path == path)
        return list(same) or self.with_stem(path, IMAGE)

    def near(self, path: str, beside: str, hint: str = "") -> list[File]:
        """Find the images that the annotation file `beside` may mean by a path. `hint` is a likely folder's name."""
        path, folders = path.strip().replace("\\", "/"), beside.split("/")[:-1]
        for exact in (posixpath.join(*folders, path), *[path] * ("/" in path)):
            if found := self.at(posixpath.normpath(exact)):
                return found
        words = {word.lower() for word in (*folders, hint)}
        splits = set(map(parse_plain_split, words)) - {None}

        def count_shared(file: File) -> int:
            own = file.path.lower().split("/")[:-1]
            own_splits = set(map(parse_plain_split, own)) - {None}
            is_other_split = splits and own_splits and not splits & own_splits
            return -1 if is_other_split else len(words.intersection(own)) + len(splits & own_splits)

        shared = [(count_shared(file), file) for file in self.closest(path)]
        best = max([0, *(count for count, _ in shared)])
        return [file for count, file in shared if count == best]

    def find(self, path: str) -> File:
        """Find the one image that a path from another machine, or a bare id, can mean."""
        return only_file(self.closest(path.strip()), path)

    def use(self, path: str) -> bool:
        """Mark a file as read. Returns whether that is its first use."""
        return bool(
            self._database.execute("INSERT OR IGNORE INTO used VALUES (?)", (to_blob(path),)).rowcount
        )

    def list_unused(self, why: str = "", advice: str = "") -> Iterator[IgnoredFiles | SkippedFile]:
        """Account for the files that were not used. Images are included only if words are given for them."""
        yield IgnoredFiles(self._junk)
        sql = "SELECT path, kind FROM files WHERE path NOT IN used" + " AND kind != ''" * (not why)
        for path, kind in self._database.execute(sql):
            yield describe_unused(from_blob(path)) if kind else SkippedFile(from_blob(path), why, advice)


def only_file(found: list[File], wanted: str) -> File:
    """Return the one file that was found, or else a file with a problem that says why there is not one."""
    if len(found) == 1:
        return found[0]
    fault = f"{wanted} could be {found[0].path} or {found[1].path}" if found else f"there is no file {wanted}"
    return File(wanted, problem=Rejected(Reason.MISSING, fault))


@contextmanager
def open_catalog(tree: Tree, under: str = "", **options: Any) -> Iterator[FileCatalog]:
    with open_scratch(_SCHEMA) as database:
        yield FileCatalog(database, tree, under, **options)
