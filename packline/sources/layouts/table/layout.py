"""A CSV, TSV or JSON Lines file with a column of paths. Its other columns are fields."""

import posixpath
from collections.abc import Iterator, Mapping
from functools import partial

from packline.core.errors import UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry, SourceWarning
from packline.core.splits import parse_plain_split
from packline.sources.base import Confidence, Layout, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.table.classes import ClassColumn
from packline.sources.layouts.table.items import RowReader
from packline.sources.layouts.table.merging import merge_rows
from packline.sources.layouts.table.options import TextTableOptions
from packline.sources.layouts.table.rows import Table, read_csv, read_json_lines
from packline.sources.lines import TextFile
from packline.sources.probe import SourceProbe
from packline.storage.trees.base import suffix_of
from packline.storage.trees.roots import is_file

_READERS = {"csv": read_csv, "tsv": read_csv, "jsonl": read_json_lines, "ndjson": read_json_lines}
_METADATA = ("metadata.csv", "metadata.jsonl")
_IN_SPLITS = (*_METADATA, "_annotations.csv")  # the last is Roboflow's


def find_tables(probe: SourceProbe) -> list[str]:
    """Find the table at the top of a folder or an archive, or else those in its splits' folders."""
    if probe.path.is_dir() and (found := [name for name in _METADATA if is_file(probe.path / name)]):
        return found
    folders = [folder for folder in probe.files if parse_plain_split(posixpath.basename(folder[:-1]))]
    found = [name for name in _METADATA if name in probe.files[""]]
    inner = (folder + name for folder in sorted(folders) for name in _IN_SPLITS)
    return found or ([] if probe.is_output else [one for one in inner if not probe.tree.file(one).problem])


class TableLayout(Layout):
    Options = TextTableOptions
    fills_folder = False

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        if not probe.is_tree:
            return (
                Match(Confidence.FILE_NAMES, "its name says so")
                if suffix_of(probe.path.name) in _READERS
                else None
            )
        confidence = Confidence.RECIPE if probe.options.get("parts") else Confidence.DESCRIPTION
        return Match(confidence, f"it has {tables[0]}") if (tables := find_tables(probe)) else None

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        if self.options.parts:
            yield FieldDeclaration(self.options.part_types())
        if self.root() != self.path:
            yield from self._scan_tables(dataset, {self.path.name: parse_plain_split(self.path.parent.name)})
            return
        tables = find_tables(SourceProbe(self.path))
        if len({posixpath.dirname(table) for table in tables}) != len(tables) or not tables:
            holds = "both metadata.csv and" if tables else "neither metadata.csv nor"
            raise UsageError(f"{self.path} holds {holds} metadata.jsonl: give the table's own path.")
        # The whole folder was named, so what the tables leave out of it is accounted for.
        for table in tables:
            dataset.files.use(table)
        splits = {table: parse_plain_split(posixpath.basename(posixpath.dirname(table))) for table in tables}
        for item in self._scan_tables(dataset, splits):
            if isinstance(item, Item) and item.location:
                for path in item.location.values() if isinstance(item.location, dict) else [item.location]:
                    dataset.files.use(posixpath.normpath(path))
            yield item
        yield from dataset.files.list_unused("Images that no table lists are left out", "add a row for each")

    def _scan_tables(
        self, dataset: DatasetBuilder, splits: Mapping[str, str | None]
    ) -> Iterator[ListingEntry]:
        """`splits` has the split of each table's rows, by its path."""
        tables = {path: self._read_table(dataset, path) for path in splits}
        classes = ClassColumn([*tables.values()] * self.settings.is_current, self.settings.classes or ())
        for path, table in tables.items():
            yield from map(SourceWarning, table.warnings)
            items = RowReader(dataset, table, path, splits[path], self.options).items()
            yield from classes.label(merge_rows(dataset, items, table.filled, path, self.options.box_format))

    def _read_table(self, dataset: DatasetBuilder, path: str) -> Table:
        if not (found := dataset.tree.file(path)).size and not found.problem:
            raise UsageError(f"{self.root() / path} is empty: write the table again.")
        file = TextFile(
            partial(dataset.tree.open, path), path, self.settings.encoding, self.settings.max_bytes
        )
        return _READERS.get(suffix_of(path), read_csv)(file, self.options)
