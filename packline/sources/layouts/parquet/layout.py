"""Hugging Face's Parquet files, and img2dataset's."""

from collections.abc import Iterator
from itertools import accumulate, chain, count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from packline.annotations.guessing import guess_schema
from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry, SkippedFile
from packline.core.lazy import Lazy
from packline.core.recipe.source import SourceSettings
from packline.core.schema import FieldType
from packline.dataset.hashing import content_hash
from packline.sources.base import Confidence, Layout, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.parquet.splits import find_splits
from packline.sources.layouts.table.object_lists import read_object_lists
from packline.sources.layouts.table.options import TableOptions
from packline.sources.layouts.table.url_lists import find_first_url_list
from packline.sources.names import id_from_json
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix
from packline.sources.unused_files import list_unused
from packline.storage.trees.base import File, Location, Tree

if TYPE_CHECKING:
    from packline.sources.layouts.parquet.columns import Columns
    from packline.sources.layouts.parquet.row_groups import GroupReader

# Arrow is imported only where it is used, since detecting any source's layout loads this module.
_ENDING = ".parquet"
_SAMPLE = 16


def _items_in(row: dict[str, Any], columns: "Columns", path: str, at: int) -> Iterator[tuple[Item, bytes]]:
    fields = columns.fields_in(row)
    id = id_from_json(fields.pop("id", None) if "id" in fields else fields.get("key"))
    id = f"{path}:{at}" if id is None else id
    id = f"{id}#{fields['copy']}" if columns.own and fields.get("copy") else id
    for turn, (data, name) in enumerate(columns.files_in(row)):
        named = {"file_name": name} if name and not columns.own else {}
        item = Item(id=f"{id}#{turn}" if turn else id, fields=named | fields)
        if data is None:
            item.problem = Rejected(Reason.MISSING, f"row {at} of {path} holds no image bytes")
        else:
            item.fingerprint, item.size = content_hash(data), len(data)
        yield item, data or b""


class ParquetLayout(Layout):
    """An item's location is its file, its row group, and its number among that group's images."""

    Options = TableOptions

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self._reader = Lazy(self._new_reader)

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        """Beside images, a Parquet file only describes them. One of URLs is a table."""
        paths = list(probe.paths("")) if probe.path.is_dir() else [probe.path.name]
        own = [
            path for path in paths if path.lower().endswith(_ENDING) and not path.endswith("metadata.parquet")
        ]
        is_found = len(own) >= max(1, sum(map(has_image_suffix, paths)))
        if not is_found or find_first_url_list(probe) in own:
            return None
        return Match(Confidence.CONTENT, f"it has Parquet files, such as {own[0]}")

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        tree, is_folder = dataset.tree, self.path.is_dir()
        found = (one.path for one in tree.files() if isinstance(one, File)) if is_folder else [self.path.name]
        files = sorted(path for path in found if path.lower().endswith(_ENDING))
        if not files:
            raise UsageError(f"{self.path} is no {_ENDING} file, and holds none: try source.kind auto.")
        if any(path.startswith("data/") for path in files):  # the Hub's layout, or packline's links
            files = [path for path in files if path.startswith("data/")]
        for path, split in find_splits(self.root().name, files, is_current=self.settings.is_current).items():
            yield from self._scan_file(dataset, path, split)
        if is_folder:
            why = "Images beside the Parquet files are left out"
            yield from list_unused(tree, set(files).__contains__, why, "pack their folder")

    def _scan_file(self, dataset: DatasetBuilder, path: str, split: str | None) -> Iterator[ListingEntry]:
        from packline.sources.layouts.parquet.columns import Columns
        from packline.sources.layouts.parquet.row_groups import open_parquet

        with open_parquet(dataset.tree, path) as file:
            columns = Columns(
                file.schema_arrow,
                path,
                self.options.column,
                self.options.label_column,
                reads_tags=self.settings.is_current,
            )
            for name in columns.skipped:
                yield SkippedFile(
                    f"{name} in {path}",
                    "Columns of other bytes are not read",
                    "source.column chooses the images",
                )
            rows = self._items(dataset.tree, file, path, split, columns)
            first = list(islice(rows, _SAMPLE))
            rows = chain(first, rows)
            guessed = guess_schema(dict(item.fields) for _, item in first).declared_types()
            if own := columns.own:
                yield FieldDeclaration(own["types"], dict(map(tuple, own["classes"])), own["skeletons"])
            else:
                yield FieldDeclaration(guessed | columns.part_types | columns.class_types, columns.classes)
            if own or FieldType.BOXES in guessed.values():
                yield from (item for _, item in rows)
            else:
                names = columns.object_classes or self.settings.classes or ()
                yield from read_object_lists(
                    dataset,
                    rows,
                    columns.others,
                    path,
                    self.options.box_format,
                    names,
                    has_all_classes=bool(columns.object_classes),
                )

    def _items(
        self, tree: Tree, file: Any, path: str, split: str | None, columns: "Columns"
    ) -> Iterator[tuple[int, Item]]:
        from packline.sources.layouts.parquet.row_groups import each_group, rows_of

        described = file.metadata
        firsts = [0, *accumulate(described.row_group(group).num_rows for group in range(file.num_row_groups))]

        def items_of(own: Any, group: int) -> Iterator[tuple[int, Item]]:
            numbers, rows = count(), rows_of(own, group, [columns.image, *columns.parts, *columns.others])
            with self._reader().keeping(own, path, group) as keep:
                for at, row in enumerate(rows, firsts[group]):
                    for item, data in _items_in(row, columns, path, at):
                        item.split, item.location = split, [path, group, next(numbers)]
                        keep(data)
                        yield at, item

        return each_group(tree, path, file, items_of)

    def _new_reader(self) -> "GroupReader":
        from packline.sources.layouts.parquet.row_groups import GroupReader

        # At a URL many threads read at once.
        return GroupReader(
            self.tree(), self.options.column, self.work_folder, in_order=isinstance(self.path, Path)
        )

    def read(self, location: Any, fingerprint: str) -> bytes:
        data = self._reader().read(*location)
        if content_hash(data) != fingerprint:
            raise Rejected(Reason.MISSING, f"{location[0]} changed after it was listed")
        return data
