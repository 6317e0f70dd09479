"""Make an item of each of a table's rows, and find its files."""

import posixpath
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import Item
from packline.core.links import URL_FIELD, hide_credentials, is_linked, is_web_url, make_fingerprint
from packline.core.splits import parse_plain_split
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import only_file
from packline.sources.layouts.table.csv_file import plain_name
from packline.sources.layouts.table.options import TextTableOptions
from packline.sources.layouts.table.rows import CAPTION_COLUMNS, CONVERSATION_COLUMNS, URL_COLUMNS, Table
from packline.sources.layouts.table.url_lists import are_mostly_urls
from packline.sources.lines import bad_line, describe_line
from packline.sources.names import id_from_json, split_from
from packline.sources.parts.joining import add_parts
from packline.sources.parts.patterns import Pattern
from packline.storage.trees.base import File, find
from packline.storage.trees.disk import DiskTree

_ROWS_TO_TRY = 100


def _captions(value: Any) -> list[str]:
    values = value if isinstance(value, list) else [value]
    return [str(text) for text in values if type(text) in (str, int, float) and text != ""]


def _as_path(value: Any) -> str | None:
    value = value[0] if isinstance(value, list) and len(value) == 1 else value
    return str(value).replace("\\", "/") if type(value) in (str, int) and str(value).strip() else None


class RowReader:
    def __init__(
        self,
        dataset: DatasetBuilder,
        table: Table,
        path: str,
        split: str | None,
        options: TextTableOptions,
        *,
        searches_all: bool,
    ) -> None:
        """With `searches_all`, the images may be anywhere in the source, and not only below the table."""
        self._tree, self._table, self._name, self._split = dataset.tree, table, path, split
        self._folder = "" if options.root else path.removesuffix(posixpath.basename(path))
        self._is_current = dataset.settings.is_current
        self._catalog, self._warn = (
            partial(dataset.catalog, "" if searches_all else self._folder),
            dataset.warn,
        )
        self._has_conversations = not table.filled.isdisjoint(CONVERSATION_COLUMNS)
        self._patterns = {name: Pattern(self._folder + part.path) for name, part in options.parts.items()}
        if not options.column and (column := self._find_url_column()):
            self._table = replace(table, path_column=column)

    def _list_first_cells(self, column: str | None) -> list[str]:
        rows = (row for _, row in islice(self._table.rows(), _ROWS_TO_TRY) if isinstance(row, dict))
        return list(filter(None, (_as_path(row.get(column or "")) for row in rows)))

    def _find_url_column(self) -> str | None:
        """Where most of the table's ids or names are those of files, its URLs are only credits."""
        table = self._table
        named = (name for one in URL_COLUMNS for name in sorted(table.filled) if plain_name(name) == one)
        column = next((name for name in named if are_mostly_urls(self._list_first_cells(name))), None)
        if not column or table.path_column in (None, column):
            return None
        paths = self._list_first_cells(table.path_column)
        found = sum(
            bool(is_web_url(path) or self._at(path).fingerprint or self._catalog().closest(path.strip()))
            for path in paths
        )
        return None if 2 * found >= len(paths) > 0 else column

    @cached_property
    def _lists_urls(self) -> bool:
        column = self._table.path_column or ""
        return are_mostly_urls(cells := self._list_first_cells(column)) or (
            plain_name(column) in URL_COLUMNS and any(map(is_web_url, cells))
        )

    def _is_link(self, path: str) -> bool:
        """A list of URLs is untrusted, so no row of it may name a file outside its folder."""
        if "://" in path and not isinstance(self._tree, DiskTree) and self._at(path).fingerprint:
            return False
        if is_web_url(path) or not self._lists_urls:
            return is_web_url(path)
        is_outside = ":" in path or path.strip().startswith("/") or ".." in path.strip().split("/")
        return is_outside or plain_name(self._table.path_column or "") in URL_COLUMNS

    @cached_property
    def _searches(self) -> bool:
        """Files are searched by name only if no path exists. Otherwise a lost file could match another."""
        paths = self._list_first_cells(self._table.path_column)
        return not self._lists_urls and not any(self._at(path).fingerprint for path in paths)

    def _at(self, path: str) -> File:
        return find(self._tree, path if path.startswith("/") or "://" in path else self._folder + path)

    def _search(self, path: str) -> File:
        """Where several images have that name, the table's own split tells them apart."""
        found = self._catalog().closest(path.strip())
        own = [file for file in found if self._split in map(parse_plain_split, file.path.split("/")[:-1])]
        return only_file(own if self._split and own else found, path)

    def _is_below(self, path: str) -> bool:
        """Folders elsewhere, such as `/home/dev`, name no split."""
        return self._is_current and not path.startswith(("/", "..")) and "://" not in path

    def items(self) -> Iterator[tuple[int, Item]]:
        """Yield each item with the number of its line."""
        for number, row in self._table.rows():
            if (
                self._has_conversations
                and isinstance(row, dict)
                and not row.get(self._table.path_column or "", self._patterns)
            ):
                why = "Conversations about no image are left out"
                self._warn(describe_line(self._name, number), why, "every record has an image")
                continue
            found = row if isinstance(row, Rejected) else self._item(row, number)
            if isinstance(found, Rejected):
                found = Item(id=f"{self._name}:{number}", split=self._split, problem=found)
            yield number, found

    def _files(self, row: dict[str, Any], number: int) -> dict[str, File] | Rejected:
        if column := self._table.path_column:
            path = _as_path(cell := row.get(column) if column == "id" else row.pop(column, None))
            if isinstance(cell, list) and len(cell) > 1:
                return bad_line(self._name, number, f"names {len(cell)} images, and a record has one")
            if path is None:
                return bad_line(self._name, number, f"has no path in its {column} column")
            if self._is_link(path):
                return {
                    "image": File(url := path.strip(), fingerprint=make_fingerprint(hide_credentials(url)))
                }
            if "://" not in path:
                return {"image": self._search(path) if self._searches else self._at(path)}
            if not (file := self._at(path)).fingerprint and self._searches:
                raise UsageError(
                    f"Line {number} of {self._name} has a URL that is neither http nor https: fetch the images, "
                    "and put their paths in the table."
                )
            return {"image": file}
        cells = {plain_name(key): _as_path(value) for key, value in row.items()}
        files = {}
        for part, pattern in self._patterns.items():
            values = {name: cells.get(plain_name(name)) or "" for name in pattern.names}
            if lacking := [name for name, value in values.items() if not value]:
                return bad_line(self._name, number, f"has no {lacking[0]}")
            files[part] = pattern.find_file(values, self._tree, self._catalog)
        return files

    def _item(self, row: dict[str, Any], number: int) -> Item | Rejected:
        table, name, files = self._table, self._name, self._files(row, number)
        if isinstance(files, Rejected):
            return files
        file = files.pop("image")
        if file.problem and file.problem.reason is Reason.MISSING:
            file.problem = Rejected(Reason.MISSING, f"{file.problem.detail} ({describe_line(name, number)})")
        shown = hide_credentials(file.path) if is_linked(file.fingerprint) else file.path
        split, given_split = self._split, row.pop("split", None)
        if "split" in table.filled and table.path_column != "split":
            split = split_from(str(given_split)) if type(given_split) in (str, int) else None
            if split is None:
                file.problem = bad_line(name, number, "has no split in Latin letters or digits")
        elif is_linked(file.fingerprint):
            pass  # the folders of a URL name no split
        elif split is None and table.path_column and (self._searches or self._is_below(file.path)):
            split = next(filter(None, map(parse_plain_split, file.path.split("/")[:-1])), None)
        # A record's own id and pictures are not fields, so columns of those names give way.
        own = {URL_FIELD: shown} if is_linked(file.fingerprint) else {}
        for taken in filter(row.__contains__, ("image", *files, *own)):
            row[f"source_{taken}"] = row.pop(taken)
        row |= own
        id = id_from_json(row.pop("id", None))
        if table.path_column == "id" and not self._searches:
            id = None
        elif "id" in table.filled:
            if not own:
                row.setdefault("file_name", file.path)
            if id is None:
                file.problem = bad_line(name, number, "has no id")
        if column := next((key for key in CAPTION_COLUMNS if key in table.filled), None):
            row["captions"] = _captions(row.get(column))
        elif "captions" in row:
            row["captions"] = []
        add_parts(item := file.as_item(shown if id is None else id, split, row), files)
        return item
