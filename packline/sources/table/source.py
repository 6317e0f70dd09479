"""A CSV, TSV or JSON Lines file with a column of paths. Its other columns are fields."""

import posixpath
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import ClassVar

from packline.core.errors import DataError, Rejected, UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry, SourceWarning
from packline.core.splits import parse_plain_split
from packline.sources.lines import TextFile
from packline.sources.parts.patterns import types_of
from packline.sources.probe import SourceProbe
from packline.sources.table.items import RowReader
from packline.sources.table.merging import merged
from packline.sources.table.rows import read_csv, read_json_lines
from packline.sources.tree_source import TreeSource
from packline.sources.warning_groups import rest_of
from packline.storage.scratch import packed, scratch
from packline.storage.trees.base import Location, Tree, suffix_of
from packline.storage.trees.opening import is_archive
from packline.storage.trees.roots import is_file

_READERS = {"csv": read_csv, "tsv": read_csv, "jsonl": read_json_lines, "ndjson": read_json_lines}
_METADATA = ("metadata.csv", "metadata.jsonl")
_IN_SPLITS = (*_METADATA, "_annotations.csv")  # the last is Roboflow's


def _tables_in(path: Location) -> list[str]:
    """The one at the top of a folder or a zip, or else those in its splits' folders."""
    if path.is_dir() and (found := [name for name in _METADATA if is_file(path / name)]):
        return found
    glance = SourceProbe(path)
    folders = [folder for folder in glance.files if parse_plain_split(posixpath.basename(folder[:-1]))]
    found = [name for name in _METADATA if name in glance.files[""]]
    inner = (folder + name for folder in sorted(folders) for name in _IN_SPLITS)
    return found or ([] if glance.is_output else [one for one in inner if not glance.tree.file(one).problem])


class TableSource(TreeSource):
    fills_folder: ClassVar[bool] = False

    @staticmethod
    def recognises(path: Location) -> bool:
        return (
            bool(_tables_in(path)) if path.is_dir() or is_archive(path) else suffix_of(path.name) in _READERS
        )

    def root(self) -> Location:
        return self.path if self.path.is_dir() or is_archive(self.path) else self.path.parent

    def list_tree(self, tree: Tree) -> Iterator[ListingEntry]:
        if self.settings.parts:
            yield FieldDeclaration(types_of(dict(self.settings.parts)))
        if self.root() != self.path:
            yield from self._items(tree, self.path.name, parse_plain_split(self.path.parent.name))
            return
        tables = _tables_in(self.path)
        if len({posixpath.dirname(table) for table in tables}) != len(tables) or not tables:
            holds = "both metadata.csv and" if tables else "neither metadata.csv nor"
            raise UsageError(f"{self.path} holds {holds} metadata.jsonl: give the table's own path.")
        # The whole folder was named, so what the tables leave out of it is accounted for.
        with scratch("CREATE TABLE listed (path BLOB PRIMARY KEY) WITHOUT ROWID") as database:
            for table in tables:
                for item in self._items(
                    tree, table, parse_plain_split(posixpath.basename(posixpath.dirname(table)))
                ):
                    if isinstance(item, Item) and item.location:
                        paths = item.location.values() if isinstance(item.location, dict) else [item.location]
                        rows = ((packed(posixpath.normpath(path)),) for path in paths)
                        database.executemany("INSERT OR IGNORE INTO listed VALUES (?)", rows)
                    yield item

            def is_used(path: str) -> bool:
                listed = database.execute("SELECT 1 FROM listed WHERE path = ?", (packed(path),)).fetchone()
                return bool(listed) or path in tables

            yield from rest_of(tree, is_used, "Images that no table lists are left out", "add a row for each")

    def _items(self, tree: Tree, path: str, split: str | None) -> Iterator[ListingEntry]:
        if not (found := tree.file(path)).size and not found.problem:
            raise UsageError(f"{self.root() / path} is empty: write the table again.")
        file = TextFile(partial(tree.open, path), path, self.settings.encoding, self.settings.max_bytes)
        try:
            table = _READERS.get(suffix_of(path), read_csv)(file, self.settings)
            yield from map(SourceWarning, table.doubts)
            with ExitStack() as stack:
                reader = RowReader(stack, tree, table, path, split, self.settings)
                yield from merged(reader.items(), table.filled, path, self.settings)
        except Rejected as problem:
            raise DataError(f"The table can't be read: {problem.detail}.") from None
