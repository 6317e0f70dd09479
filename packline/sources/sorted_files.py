"""A tree's wanted files in order, the `.txt` files beside them, and an account of all others."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from packline.core.errors import Reason, Rejected
from packline.core.items import IgnoredFiles, SkippedFile
from packline.sources.layout import Folder, Layout, Place, folder_of
from packline.sources.warning_groups import unused
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import File, Tree, stem_of, suffix_of

_SCHEMA = """
    CREATE TABLE files (path BLOB, size TEXT, fingerprint TEXT, stamp TEXT, reason TEXT, detail TEXT);
    CREATE TABLE others (path BLOB PRIMARY KEY, text_stem BLOB) WITHOUT ROWID;
    CREATE INDEX by_stem ON others (text_stem) WHERE text_stem NOT NULL;
    CREATE TABLE used (path BLOB PRIMARY KEY) WITHOUT ROWID;
"""


class SortedFiles:
    def __init__(
        self, database: sqlite3.Connection, judged: Iterable[tuple[File | IgnoredFiles, bool]]
    ) -> None:
        self._database, self._junk = database, 0
        self.folders: set[Folder] = set()
        database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", self._wanted_rows(judged))

    def _wanted_rows(
        self, judged: Iterable[tuple[File | IgnoredFiles, bool]]
    ) -> Iterator[tuple[str | bytearray, ...]]:
        last_folder = None
        for file, is_wanted in judged:
            if isinstance(file, IgnoredFiles):
                self._junk += file.count
            elif is_wanted:
                if (folder := file.path.rpartition("/")[0]) != last_folder:
                    self.folders.add(folder_of(file.path))
                    last_folder = folder
                problem = (
                    (file.problem.reason.value, json.dumps(file.problem.detail)) if file.problem else ("", "")
                )
                # sqlite3 binds a bytearray more quickly than bytes.
                yield bytearray(packed(file.path)), str(file.size), file.fingerprint, file.stamp, *problem
            else:
                stem = packed(stem_of(file.path)) if suffix_of(file.path) == "txt" else None
                self._database.execute("INSERT INTO others VALUES (?, ?)", (packed(file.path), stem))

    def __iter__(self) -> Iterator[File]:
        """In plain string order."""
        for name, size, fingerprint, stamp, reason, detail in self._database.execute(
            "SELECT * FROM files ORDER BY path"
        ):
            problem = Rejected(Reason(reason), json.loads(detail)) if reason else None
            yield File(unpacked(name), int(size), fingerprint, problem, stamp)

    def placed(self, layout: Layout) -> Iterator[tuple[File, Place]]:
        """The files that the layout has a place for."""
        return ((file, place) for file in self if (place := layout.places.get(folder_of(file.path))))

    def outside(self, folders: set[Folder]) -> Iterator[SkippedFile]:
        """Those in folders that have no place."""
        for file in self if folders else ():
            if folder_of(file.path) in folders:
                yield SkippedFile(
                    file.path,
                    "Files outside the split folders are left out",
                    "move them into one to pack them",
                )

    def paths_with(self, *endings: str) -> Iterator[str]:
        """Quicker than going through all files."""
        for ending in endings:
            sql = "SELECT path FROM files WHERE lower(CAST(substr(path, ?) AS TEXT)) = ?"
            yield from (unpacked(path) for (path,) in self._database.execute(sql, (-len(ending), ending)))

    def texts(self) -> Iterator[str]:
        return (
            unpacked(path)
            for (path,) in self._database.execute("SELECT path FROM others WHERE text_stem NOT NULL")
        )

    def text_beside(self, path: str) -> str | None:
        row = self._database.execute(
            "SELECT path FROM others WHERE text_stem = ?", (packed(stem_of(path)),)
        ).fetchone()
        return self.use(unpacked(row[0])) if row else None

    def use(self, path: str) -> str:
        self._database.execute("INSERT OR IGNORE INTO used VALUES (?)", (packed(path),))
        return path

    def unused(self) -> Iterator[IgnoredFiles | SkippedFile]:
        yield IgnoredFiles(self._junk)
        for (path,) in self._database.execute("SELECT path FROM others WHERE path NOT IN used"):
            yield unused(unpacked(path))


@contextmanager
def sorted_files(tree: Tree, wanted: Callable[[File], bool], *, recursive: bool) -> Iterator[SortedFiles]:
    def judged(file: File | IgnoredFiles) -> tuple[File | IgnoredFiles, bool]:
        return file, isinstance(file, File) and (file.path.endswith("/") or wanted(file))

    with scratch(_SCHEMA) as database:
        yield SortedFiles(database, tree.each(judged, tree.files(recursive=recursive)))
