"""A table with a column of paths or URLs. Its other columns are fields."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from packline.core.errors import Reason, UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry, SourceWarning
from packline.core.links import is_linked
from packline.core.messages import did_you_mean
from packline.core.splits import find_split_in_path, parse_plain_split
from packline.sources.base import Confidence, Layout, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.table import celeba, open_images
from packline.sources.layouts.table.class_names import find_class_names
from packline.sources.layouts.table.classes import CLASS_COLUMNS, ClassColumn
from packline.sources.layouts.table.files import open_table
from packline.sources.layouts.table.items import RowReader
from packline.sources.layouts.table.merging import merge_rows
from packline.sources.layouts.table.options import TextTableOptions
from packline.sources.layouts.table.rows import Table
from packline.sources.layouts.table.search import find_named_tables, find_other_tables, is_json_table
from packline.sources.layouts.table.tag_columns import TagColumns
from packline.sources.layouts.table.unread_geometry import refuse_unread_geometry
from packline.sources.layouts.table.url_lists import find_first_url_list, list_url_lists
from packline.sources.lines import describe_line
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix
from packline.sources.unread_labels import list_named_pictures
from packline.storage.paths import full_path
from packline.storage.trees.base import Location, suffix_of

# The public datasets whose tables have a form of their own.
_DATASETS = (celeba, open_images)


class TableLayout(Layout):
    Options = TextTableOptions
    fills_folder = False

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        if known := next(filter(None, (one.find_table(probe) for one in _DATASETS)), None):
            return Match(Confidence.DESCRIPTION, f"it has {known}")
        if urls := find_first_url_list(probe):
            return Match(Confidence.LIST, f"{urls} lists URLs")
        if not probe.is_tree:
            return Match(Confidence.LIST, "it reads like a table") if _is_table(probe) else None
        if tables := find_named_tables(probe):
            return Match(
                Confidence.RECIPE if probe.options.get("parts") else Confidence.DESCRIPTION,
                f"it has {tables[0]}",
            )
        return (
            Match(Confidence.LIST, f"{tables[0]} names its images")
            if (tables := find_other_tables(probe))
            else None
        )

    def root(self) -> Location:
        """The tables of a public dataset lie in a folder beside that of its images."""
        if self.options.root:
            return Path(full_path(self.options.root))
        root = super().root()
        is_inner = root != self.path and root.name.lower() in ("anno", "eval", "annotations", "labels")
        return root.parent if is_inner and self._find_dataset() else root

    def _find_dataset(self) -> Any:
        probe = SourceProbe(self.path)
        return next((one for one in _DATASETS if self.settings.is_current and one.find_table(probe)), None)

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        if known := self._find_dataset():
            yield from known.scan(dataset)
            return
        if self.options.root and not (
            isinstance(self.path, Path) and self.path.is_file() and self.root().is_dir()
        ):
            raise UsageError(
                "source.root is a folder on this machine, and goes with a table's own path as the source."
            )
        if self.options.parts:
            yield FieldDeclaration(self.options.part_types())
        if self.root() != self.path:
            path = str(self.path) if self.options.root else self.path.name
            yield from self._scan_tables(dataset, {path: parse_plain_split(self.path.parent.name)})
            return
        named = find_named_tables(probe := SourceProbe(self.path, self.settings.options))
        if not named and (first := find_first_url_list(probe)):
            lists = list_url_lists(dataset.tree, first)
            yield from self._scan_tables(dataset, {path: find_split_in_path(path) for path in lists})
            yield from dataset.files.list_unused()
            return
        if len({posixpath.dirname(table) for table in named}) != len(named):
            raise UsageError(
                f"{self.path} holds both metadata.csv and metadata.jsonl: give the table's own path."
            )
        if not (tables := named or find_other_tables(probe)):
            raise UsageError(
                f"{self.path} holds neither metadata.csv nor one other table of its images: give the table's own path."
            )
        splits = {table: find_split_in_path(table) for table in tables}
        for item in self._scan_tables(dataset, splits, is_found=not named):
            if isinstance(item, Item) and item.location and not is_linked(item.fingerprint):
                for path in item.location.values() if isinstance(item.location, dict) else [item.location]:
                    dataset.files.use(posixpath.normpath(path))
            yield item
        if not named:
            yield from self._list_unlisted(dataset, splits)
        # The whole folder was named, so what the tables leave out of it is accounted for.
        yield from dataset.files.list_unused("Images that no table lists are left out", "add a row for each")

    def _list_unlisted(self, dataset: DatasetBuilder, splits: Mapping[str, str | None]) -> Iterator[Item]:
        """A test split that no table lists is meant to have no labels."""
        unlisted = 0
        for file in dataset.files.of_kind(unused_only=True):
            if "test" in map(parse_plain_split, file.path.split("/")[:-1]) and "test" not in splits.values():
                dataset.files.use(file.path)
                yield file.as_item(file.path, "test", {})
            else:
                unlisted += 1
        if 2 * unlisted > (total := sum(1 for _ in dataset.files.of_kind())):
            raise UsageError(
                f"{(table := min(splits))} lists only {total - unlisted:,} of the {total:,} images. "
                f"To pack those, give {self.path / table} as the source. To pack all without it, add "
                "--set source.kind=folder --set source.ignore_labels=true."
            )

    def _scan_tables(
        self, dataset: DatasetBuilder, splits: Mapping[str, str | None], *, is_found: bool = False
    ) -> Iterator[ListingEntry]:
        """`splits` has the split of each table's rows, by its path. `is_found` says that nobody named them."""
        tables = {path: open_table(dataset, path, self.options) for path in splits}
        names, names_file = find_class_names(dataset, tables)
        for path in filter(None, (*tables, names_file)) if self.root() == self.path else ():
            dataset.files.use(path)
        classes, tags = self._find_labels(tables if self.settings.is_current else {}, names)
        for path, table in tables.items():
            yield from map(SourceWarning, table.warnings)
            items = RowReader(dataset, table, path, splits[path], self.options, searches_all=is_found).items()
            items = _skip_absent(dataset, items, path) if is_found and not table.has_header else items
            entries = merge_rows(dataset, items, table.filled, path, self.options.box_format)
            if is_found or suffix_of(path) == "json":
                entries = refuse_unread_geometry(dataset, entries, path)
            yield from tags.label(dataset, entries) if tags else classes.label(entries)

    def _find_labels(
        self, tables: dict[str, Table], names: Sequence[str]
    ) -> tuple[ClassColumn, TagColumns | None]:
        """A table has classes or tags. Beside a column of classes, one of tags is a field like any other."""
        filled, chosen = (
            {column for table in tables.values() for column in table.filled},
            self.options.label_column,
        )
        if chosen and (chosen := chosen if chosen in filled else chosen.lower()) not in filled:
            raise UsageError(did_you_mean("column", chosen, sorted(filled)))
        classes = ClassColumn(list(tables.values()), chosen, names)
        if not chosen and not filled.isdisjoint(CLASS_COLUMNS):
            return classes, None
        tags = TagColumns(tables, chosen, names)
        return classes, None if classes.has_classes and not tags.has_several else tags


def _skip_absent(
    dataset: DatasetBuilder, items: Iterator[tuple[int, Item]], table: str
) -> Iterator[tuple[int, Item]]:
    """A list such as ImageNet's comes whole with any part of its images, and the user has asked for those."""
    for line, item in items:
        if item.problem and item.problem.reason is Reason.MISSING and not dataset.files.named(str(item.id)):
            dataset.warn(
                describe_line(table, line),
                "Lines name images that are not there",
                "download any that you want",
            )
        else:
            yield line, item


def _is_table(probe: SourceProbe) -> bool:
    suffix = suffix_of(name := probe.path.name)
    if suffix == "json":
        return is_json_table(probe.own_head)
    if suffix in ("txt", "lst", "list", "token"):
        return any(map(has_image_suffix, list_named_pictures(name, probe.own_head.decode("utf-8", "ignore"))))
    return suffix in ("csv", "tsv", "jsonl", "ndjson") or name == "metadata.parquet"
