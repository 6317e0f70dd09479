"""Hugging Face's Parquet files, and img2dataset's."""

from collections.abc import Iterator
from itertools import accumulate, chain, count, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from packline.core.errors import DataError, Reason, Rejected, UsageError
from packline.core.items import FieldDeclaration, Item, ListingEntry, SkippedFile
from packline.core.lazy import Lazy
from packline.core.recipe.source import SourceSettings
from packline.core.schema import CLASS_FIELDS, FieldType, Schema
from packline.core.splits import parse_plain_split
from packline.dataset.index import content_hash
from packline.formats.shard_names import split_in_name
from packline.sources.base import work_of
from packline.sources.names import id_from_json, split_from
from packline.sources.probe import SourceProbe
from packline.sources.sniffing import has_image_suffix
from packline.sources.table.boxes import with_box_lists
from packline.sources.warning_groups import rest_of
from packline.storage.trees.base import File, Location, Skip, Tree
from packline.storage.trees.roots import folder_tree, require

if TYPE_CHECKING:
    from packline.sources.parquet.columns import Columns
    from packline.sources.parquet.row_groups import GroupReader

# Arrow is imported only where it is used, since telling any folder's kind loads this module.
_ENDING = ".parquet"
_SAMPLE = 16


def _split_of(path: str) -> str | None:
    *folders, name = path.split("/")
    named, numbered, _ = name.partition("-00")
    own = split_from(named) if numbered and "-of-" in name and folders[-1:] == ["data"] else None
    return split_in_name(name) or next(filter(None, map(parse_plain_split, folders[::-1])), own)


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


class ParquetSource:
    """An item's location is its file, its row group, and its number among that group's images."""

    fills_folder: ClassVar[bool] = True

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._path, self._settings = path, settings
        self._reader = Lazy(self._new_reader)

    @staticmethod
    def recognises(path: Location) -> bool:
        """Beside images, a Parquet file only describes them."""
        if not path.is_dir():
            return path.suffix.lower() == _ENDING
        names = [name for names in SourceProbe(path).files.values() for name in names]
        return sum(name.endswith(_ENDING) for name in names) >= max(1, sum(map(has_image_suffix, names)))

    def _root(self) -> Location:
        return self._path if self._path.is_dir() else self._path.parent

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        require(self._path)
        tree, is_folder = folder_tree(self._root(), skip), self._path.is_dir()
        found = (
            (one.path for one in tree.files() if isinstance(one, File)) if is_folder else [self._path.name]
        )
        files = sorted(path for path in found if path.lower().endswith(_ENDING))
        if not files:
            raise UsageError(f"{self._path} is no {_ENDING} file, and holds none: try source.kind auto.")
        if any(path.startswith("data/") for path in files):  # the Hub's layout, or packline's links
            files = [path for path in files if path.startswith("data/")]
        for path in files:
            try:
                yield from self._listed(tree, path)
            except Rejected as problem:
                raise DataError(f"The source can't be read: {problem.detail}.") from None
        if is_folder:
            yield from rest_of(
                tree,
                set(files).__contains__,
                "Images beside the Parquet files are left out",
                "pack their folder",
            )

    def _listed(self, tree: Tree, path: str) -> Iterator[ListingEntry]:
        from packline.sources.parquet.columns import Columns
        from packline.sources.parquet.row_groups import opened

        with opened(tree, path) as file:
            columns = Columns(file.schema_arrow, path, self._settings.column)
            for name in columns.unread:
                yield SkippedFile(
                    f"{name} in {path}",
                    "Columns of other bytes are not read",
                    "source.column chooses the images",
                )
            rows = self._items(tree, file, path, columns)
            first = list(islice(rows, _SAMPLE))
            rows, guessed = (
                chain(first, rows),
                Schema.guessed(dict(item.fields) for _, item in first).declared_types(),
            )
            if own := columns.own:
                types = {name: FieldType(kind) for name, kind in own["types"].items()}
                yield FieldDeclaration(types, dict(map(tuple, own["classes"])), own["skeletons"])
            else:
                yield FieldDeclaration(
                    guessed | columns.part_types | (CLASS_FIELDS if columns.label else {}), columns.classes
                )
            if own or FieldType.BOXES in guessed.values():
                yield from (item for _, item in rows)
            else:
                names = self._settings.classes or columns.object_classes
                settings = self._settings.model_copy(update={"classes": names and tuple(names)})
                yield from with_box_lists(rows, columns.others, path, settings)

    def _items(self, tree: Tree, file: Any, path: str, columns: "Columns") -> Iterator[tuple[int, Item]]:
        from packline.sources.parquet.row_groups import each_group, rows_of

        split, described = _split_of(f"{self._root().name}/{path}"), file.metadata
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
        from packline.sources.parquet.row_groups import GroupReader

        tree, settings = folder_tree(self._root()), self._settings
        # At a URL many threads read at once.
        return GroupReader(tree, settings.column, work_of(settings), in_order=isinstance(self._path, Path))

    def read(self, location: Any, fingerprint: str) -> bytes:
        data = self._reader().read(*location)
        if content_hash(data) != fingerprint:
            raise Rejected(Reason.MISSING, f"{location[0]} changed after it was listed")
        return data
