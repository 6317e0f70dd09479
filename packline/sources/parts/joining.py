"""Give each image the files of its other parts, which are matched by a key."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from packline.core.errors import Reason, Rejected
from packline.core.items import FieldDeclaration, Item, ItemWarning, ListingEntry
from packline.core.schema import FieldType
from packline.sources.tree_source import add_parts
from packline.storage.scratch import packed, scratch
from packline.storage.trees.base import File

_SCHEMA = """CREATE TABLE parts (name TEXT, key BLOB, file TEXT, used INTEGER);
    CREATE INDEX by_key ON parts (key, name)"""

KeyOf = Callable[[Item, str], str]


class PartFiles:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._splits_with: dict[str, set[str | None]] = defaultdict(set)

    def add(self, name: str, key: str, file: File) -> None:
        described = json.dumps(
            [file.path, file.size, file.fingerprint, file.problem and file.problem.args, file.stamp]
        )
        self._database.execute("INSERT INTO parts VALUES (?, ?, ?, 0)", (name, packed(key), described))

    def _files(self, name: str, key: str) -> list[File]:
        rows = self._database.execute(
            "SELECT file FROM parts WHERE key = ? AND name = ?", (packed(key), name)
        )
        return [
            File(path, size, fingerprint, problem and Rejected(Reason(problem[0]), problem[1]), stamp)
            for path, size, fingerprint, problem, stamp in (json.loads(row[0]) for row in rows)
        ]

    def match(self, items: Iterable[Item], key_of: KeyOf, names: Iterable[str]) -> list[str]:
        """Find out which splits have which parts. Returns the parts that any image has."""
        for item in items:
            for name in names:
                if item.split not in self._splits_with[name] and self._files(name, key_of(item, name)):
                    self._splits_with[name].add(item.split)
        return [name for name in names if self._splits_with[name]]

    def joined(
        self, listed: Iterable[ListingEntry], key_of: KeyOf, types: Mapping[str, FieldType]
    ) -> Iterator[ListingEntry]:
        """An image that lacks a part is rejected, unless its whole split lacks it, as a test split may."""
        yield FieldDeclaration(types)
        for item in listed:
            if isinstance(item, Item):
                found = {name: self._take(item, name, key_of(item, name)) for name in types}
                for name in (name for name, file in found.items() if file is None):
                    yield ItemWarning(
                        str(item.location),
                        f"No image of {item.split or 'train'} has a {name}",
                        "they are packed without",
                    )
                add_parts(item, {name: file for name, file in found.items() if file})
            yield item

    def _take(self, item: Item, name: str, key: str) -> File | None:
        files = self._files(name, key)
        self._database.execute("UPDATE parts SET used = 1 WHERE key = ? AND name = ?", (packed(key), name))
        if len(files) == 1 or item.split not in self._splits_with[name]:
            return files[0] if files else None
        if files:
            return File(
                "",
                problem=Rejected(Reason.MALFORMED, f"its {name} could be {files[0].path} or {files[1].path}"),
            )
        return File("", problem=Rejected(Reason.MISSING, f"{item.location} has no {name}"))

    def unused(self) -> Iterator[tuple[str, str]]:
        """The part's name and the path of each file that no image took."""
        for name, file in self._database.execute("SELECT name, file FROM parts WHERE NOT used"):
            yield name, json.loads(file)[0]


@contextmanager
def part_files() -> Iterator[PartFiles]:
    with scratch(_SCHEMA) as database:
        yield PartFiles(database)
