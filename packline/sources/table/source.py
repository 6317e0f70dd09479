"""A CSV, TSV or JSON Lines file with a column of paths. Its other columns are fields."""

import posixpath
from collections.abc import Iterator
from typing import Any, ClassVar

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import Ignored, Item, Listed, Notice
from packline.core.once import Once
from packline.core.recipe.model import SourceSettings
from packline.sources.base import Prefetching
from packline.sources.lines import bad_line
from packline.sources.names import id_from_json, split_from
from packline.sources.table.rows import CAPTION_COLUMNS, Table, read_csv, read_json_lines
from packline.storage.scratch import packed, scratch
from packline.storage.trees.base import Location, Skip, Tree, find
from packline.storage.trees.roots import folder_tree, is_file, require

_READERS = {".csv": read_csv, ".tsv": read_csv, ".jsonl": read_json_lines, ".ndjson": read_json_lines}
_METADATA = ("metadata.csv", "metadata.jsonl")


def _captions(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [str(text) for text in values if type(text) in (str, int, float) and text != ""]


class TableSource(Prefetching):
    fills_folder: ClassVar[bool] = False

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._path = path
        self._settings = settings
        self._tree = Once(lambda: folder_tree(path if path.is_dir() else path.parent))

    @staticmethod
    def recognises(path: Location) -> bool:
        if path.is_dir():
            return any(is_file(path / name) for name in _METADATA)
        return path.suffix.lower() in _READERS

    def list_items(self, skip: Skip) -> Iterator[Listed]:
        table = self._table_file()
        tree = folder_tree(table.parent, skip)
        if table == self._path:
            yield from self._items(tree, table)
            return
        # The whole folder was named, so what the table leaves out of it is counted.
        with scratch("CREATE TABLE listed (path BLOB PRIMARY KEY) WITHOUT ROWID") as database:
            insert, query = "INSERT OR IGNORE INTO listed VALUES (?)", "SELECT 1 FROM listed WHERE path = ?"
            database.execute(insert, (packed(table.name),))
            for item in self._items(tree, table):
                if isinstance(item, Item) and item.location:
                    database.execute(insert, (packed(posixpath.normpath(item.location)),))
                yield item
            unlisted = sum(
                found.count
                if isinstance(found, Ignored)
                else not database.execute(query, (packed(found.path),)).fetchone()
                for found in tree.files()
            )
        if unlisted:
            yield Ignored(unlisted)

    def prefetch(self, location: Any) -> None:
        self._tree().prefetch(location)

    def read(self, location: Any, fingerprint: str) -> bytes:
        return self._tree().read(location, self._settings.max_bytes)

    def _table_file(self) -> Location:
        require(self._path)
        if not self._path.is_dir():
            return self._path
        found = [self._path / name for name in _METADATA if (self._path / name).is_file()]
        if len(found) != 1:
            holds = "both metadata.csv and" if found else "neither metadata.csv nor"
            raise UsageError(f"{self._path} holds {holds} metadata.jsonl: give the table's own path.")
        require(found[0])
        return found[0]

    def _items(self, tree: Tree, path: Location) -> Iterator[Item | Notice]:
        read = _READERS.get(path.suffix.lower(), read_csv)
        with path.open("rb") as file:
            if not file.read(1):
                raise UsageError(f"{path} is empty: write the table again.")
            table = read(file, path.name, self._settings.column, self._settings.max_bytes)
            yield from map(Notice, table.doubts)
            for number, row in table.rows:
                found = row if isinstance(row, Rejected) else self._item(tree, table, row, path.name, number)
                yield found if isinstance(found, Item) else Item(id=f"{path.name}:{number}", problem=found)

    def _item(self, tree: Tree, table: Table, row: dict[str, Any], name: str, number: int) -> Item | Rejected:
        path = row.pop(table.path_column, None)
        if not (isinstance(path, str) and path.strip()):
            return bad_line(name, number, f"has no path in its {table.path_column} column")
        file = find(tree, path.replace("\\", "/"))
        if file.problem and file.problem.reason is Reason.MISSING:
            file.problem = Rejected(Reason.MISSING, f"{file.problem.detail} (line {number} of {name})")

        split, given_split = None, row.pop("split", None)
        if "split" in table.filled and table.path_column != "split":
            split = split_from(str(given_split)) if type(given_split) in (str, int) else None
            if split is None:
                file.problem = bad_line(name, number, "has no split in Latin letters or digits")
        # A record's own `id` and `image` are not fields, so columns of those names give way.
        if "image" in row:
            row["source_image"] = row.pop("image")
        id = id_from_json(row.pop("id", None))
        if "id" in table.filled and table.path_column != "id":
            row.setdefault("file_name", file.path)
            if id is None:
                file.problem = bad_line(name, number, "has no id")
        if column := next((key for key in CAPTION_COLUMNS if key in table.filled), None):
            row["captions"] = _captions(row.get(column))
        elif "captions" in row:
            row["captions"] = []
        return file.as_item(file.path if id is None else id, split, row)
