"""Put a tree's files in order, and find the splits and classes that its folders name."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from packline.core.errors import Reason, Rejected
from packline.core.items import Ignored, Notice
from packline.core.splits import split_named
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import File, Tree, suffix_of

_SCHEMA = """
    CREATE TABLE files (path BLOB, size TEXT, fingerprint TEXT, stamp TEXT, reason TEXT, detail TEXT);
    CREATE TABLE texts (stem BLOB PRIMARY KEY, path BLOB, used INTEGER) WITHOUT ROWID;
"""


def _stem(path: str) -> bytes:
    return packed(path.rpartition(".")[0] if suffix_of(path) else path)


class SortedFiles:
    """The wanted files of a tree in plain string order, and the `.txt` files beside them."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._strays = 0
        self._has_texts = False
        # The first two folders of every wanted file.
        self._folders: set[tuple[str, ...]] = set()
        self._has_splits = False
        self._outside = 0
        self._first_outside = ""

    def fill(self, judged: Iterable[tuple[File | Ignored, bool]]) -> None:
        self._database.executemany("INSERT INTO files VALUES (?, ?, ?, ?, ?, ?)", self._wanted_rows(judged))
        self._has_splits = any(folders and split_named(folders[0]) for folders in self._folders)

    def _wanted_rows(
        self, judged: Iterable[tuple[File | Ignored, bool]]
    ) -> Iterator[tuple[str | bytearray, ...]]:
        last_folder = None
        for file, is_wanted in judged:
            if isinstance(file, Ignored):
                self._strays += file.count
            elif is_wanted:
                if (folder := file.path.rpartition("/")[0]) != last_folder:
                    self._folders.add(tuple(file.path.split("/", 2)[:-1]))
                    last_folder = folder
                problem = (
                    (file.problem.reason.value, json.dumps(file.problem.detail)) if file.problem else ("", "")
                )
                # sqlite3 binds a bytearray more quickly than bytes.
                yield bytearray(packed(file.path)), str(file.size), file.fingerprint, file.stamp, *problem
            else:
                self._strays += 1
                if suffix_of(file.path) == "txt":
                    self._has_texts = True
                    text = (_stem(file.path), packed(file.path))
                    self._database.execute("INSERT OR IGNORE INTO texts VALUES (?, ?, 0)", text)

    def __iter__(self) -> Iterator[tuple[File, str | None]]:
        """Each file with its split. Where there are split folders, files outside them are left out."""
        self._outside = 0
        for name, size, fingerprint, stamp, reason, detail in self._database.execute(
            "SELECT * FROM files ORDER BY path"
        ):
            path = unpacked(name)
            split = split_named(path.partition("/")[0]) if self._has_splits and "/" in path else None
            if self._has_splits and not split:
                self._outside += 1
                self._first_outside = self._first_outside or path
                continue
            problem = Rejected(Reason(reason), json.loads(detail)) if reason else None
            yield File(path, int(size), fingerprint, problem, stamp), split

    def classes(self) -> list[str]:
        if self._has_splits:
            return sorted({both[1] for both in self._folders if len(both) == 2 and split_named(both[0])})
        return sorted({folders[0] for folders in self._folders if folders})

    def has_captions(self) -> bool:
        return self._has_texts and any(self.text_beside(file.path) for file, _ in self)

    def text_beside(self, path: str) -> str | None:
        """The `.txt` file with this file's stem, which is then no stray."""
        query = "SELECT path, used FROM texts WHERE stem = ?"
        row = self._database.execute(query, (_stem(path),)).fetchone()
        if row and not row[1]:
            self._strays -= 1
            self._database.execute("UPDATE texts SET used = 1 WHERE stem = ?", (_stem(path),))
        return unpacked(row[0]) if row else None

    def left_out(self) -> Iterator[Ignored | Notice]:
        """What was not yielded. Ask after iterating."""
        if self._strays + self._outside:
            yield Ignored(self._strays + self._outside)
        if self._outside:
            yield Notice(
                f"Files outside the split folders are left out ({self._outside:,}, the first is "
                f"{self._first_outside}): move them into one to pack them."
            )


@contextmanager
def sorted_files(tree: Tree, wanted: Callable[[File], bool], *, recursive: bool) -> Iterator[SortedFiles]:
    def judged(file: File | Ignored) -> tuple[File | Ignored, bool]:
        return file, isinstance(file, File) and (file.path.endswith("/") or wanted(file))

    with scratch(_SCHEMA) as database:
        files = SortedFiles(database)
        files.fill(tree.each(judged, tree.files(recursive=recursive)))
        yield files
