"""A table's tags: a column that lists them, or a column of 0 and 1 for each."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from packline.core.items import Id, Item, ListingEntry
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.table.boxes import BoxColumns, number_classes
from packline.sources.layouts.table.object_lists import BOX_COLUMNS
from packline.sources.layouts.table.rows import Table
from packline.sources.layouts.table.search import ROBOFLOW_TAGS
from packline.sources.names import id_from_text
from packline.sources.tags import Tags

_MOST_CELLS = 100_000

_Row = dict[str, Any]


def _list_rows(tables: Iterable[Table]) -> Iterator[_Row]:
    return (row for table in tables for _, row in table.rows() if isinstance(row, dict))


def _choose_separator(column: str, cells: set[str]) -> str | None:
    """Spaces separate tags only where the words combine in several ways, unlike those of `golden retriever`."""
    if found := next((one for one in "|;," if any(one in cell for cell in cells)), None):
        return found
    words = [word for cell in cells for word in cell.split()]
    recombine = len(set(words)) < (len(words) if column == "tags" else len(cells))
    return " " if recombine else None


def _split_cell(cell: Any, separator: str | None) -> list[Id]:
    if isinstance(cell, str) and re.fullmatch(r"\[[^][]*\]", cell.strip()):
        with suppress(ValueError, SyntaxError, MemoryError, RecursionError):
            cell = ast.literal_eval(cell.strip())
    values = cell if isinstance(cell, list) else str(cell).split(separator) if separator else [cell]
    return [id_from_text(text) for one in values if one is not None and (text := str(one).strip())]


class TagColumns:
    """All the tables of a source are looked at, so that their labels agree."""

    def __init__(self, tables: dict[str, Table], chosen: str | None, names: Sequence[str]) -> None:
        """`tables` are by path. `chosen` is a column that the user has named, and `names` names numbered tags."""
        self._tables, self._tags = list(tables.values()), Tags()
        filled = {column for table in self._tables for column in table.filled}
        has_boxes = bool(BoxColumns.find(filled, "", None) or filled & set(BOX_COLUMNS))
        usual = [] if has_boxes else ["tags", "labels"]
        self._column = chosen or next(filter(filled.__contains__, usual), None)
        self._separator: str | None = None
        # The name of each tag, by its column of 0 and 1.
        self._flags: dict[str, str] = {}
        if self._column:
            self._inspect_column(self._column)
        elif not has_boxes:
            self._find_flag_columns(is_known=any(path.endswith(ROBOFLOW_TAGS) for path in tables))
        values: set[Id] = set()
        for row in _list_rows(self._tables) if self._column or self._flags else ():
            values.update(own := self._read(row) or ())
            self._tags.see(None if self._read(row) is None else list(map(str, own)))
        in_order = {name: (label, name) for label, name in enumerate(self._flags.values())}
        self._classes: Mapping[Any, tuple[Any, str]] = in_order or number_classes(values, names)

    @property
    def has_several(self) -> bool:
        """Whether any picture has other than one tag."""
        return not self._tags.is_single

    def _inspect_column(self, column: str) -> None:
        cells: set[str] = set()
        for cell in (row.get(column) for row in _list_rows(self._tables)):
            if not all(
                isinstance(one, str | int | None) for one in (cell if isinstance(cell, list) else [cell])
            ):
                self._column = None
                return
            if isinstance(cell, str) and not cell.startswith("[") and len(cells) < _MOST_CELLS:
                cells.add(cell.strip())
        self._separator = _choose_separator(column, cells)

    def _find_flag_columns(self, *, is_known: bool) -> None:
        """Unless the table is known to have them, they count only where it has nothing else to say."""
        flags: dict[str, str] = {}
        for table in self._tables:
            others = table.filled - {table.path_column, "id", "split"}
            flags |= {key: name.strip() for key, name in table.spellings.items() if key in others}
        for row in _list_rows(self._tables) if flags else ():
            if wrong := [key for key in flags if row.get(key) not in (0, 1, -1, None)]:
                if not is_known:
                    return
                flags = {key: name for key, name in flags.items() if key not in wrong}
        self._flags = flags if is_known or len(flags) > 1 else {}

    def _read(self, row: Mapping[str, Any]) -> list[Id] | None:
        """None where the row does not say, as in a test split."""
        if self._column:
            return None if (cell := row.get(self._column)) is None else _split_cell(cell, self._separator)
        given = {name: row[key] for key, name in self._flags.items() if row.get(key) is not None}
        return [name for name, cell in given.items() if cell == 1] if given else None

    def label(self, dataset: DatasetBuilder, entries: Iterable[ListingEntry]) -> Iterator[ListingEntry]:
        self._tags.names = {name for _, name in self._classes.values()}
        self._tags.declare(dataset, {name: label for label, name in self._classes.values()})
        for one in entries:
            if self._classes and isinstance(one, Item) and (values := self._read(one.fields)) is not None:
                one.fields = {
                    **one.fields,
                    **self._tags.to_fields([self._classes[value][1] for value in values]),
                }
            yield one
