"""A table's column of classes, one for each picture."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from packline.core.items import FieldDeclaration, Id, Item, ListingEntry
from packline.core.schema import CLASS_FIELDS
from packline.sources.layouts.table.boxes import number_classes
from packline.sources.layouts.table.rows import Table

CLASS_COLUMNS = ("class", "label", "category")
_MOST_CLASSES = 100_000


class ClassColumn:
    """All the tables of a source are looked at, so that their labels agree."""

    def __init__(self, tables: Sequence[Table], chosen: str | None, names: Sequence[str]) -> None:
        """`chosen` is a column that the user has named, and `names` names numbered classes."""
        filled = {column for table in tables for column in table.filled}
        self._column = chosen or next(filter(filled.__contains__, CLASS_COLUMNS), "")
        rows = (row for table in tables if self._column for _, row in table.rows() if isinstance(row, dict))
        # Each value of the column, with the row's own label where it has both.
        labels: dict[Id, object] = {}
        self._classes: dict[Id, tuple[Id, str]] = {}
        self._displaced = CLASS_FIELDS.keys() - {chosen} if chosen else set()
        for row in rows:
            if (value := row.get(self._column)) in (None, "", -1):  # as a test set has them
                continue
            label = value if chosen else row.get("label", value)
            if not isinstance(value, int | str) or labels.setdefault(value, label) != label:
                return
            if len(labels) > _MOST_CLASSES:
                return
        if chosen or self._column != "class" or "label" not in filled:
            are_numbers = bool(labels) and all(isinstance(value, int) for value in labels)
            self._classes = number_classes([*labels, *range(len(names) * are_numbers)], names)
        elif all(type(label) is int for label in labels.values()) and len(set(labels.values())) == len(
            labels
        ):
            self._classes = {name: (int(str(label)), str(name)) for name, label in labels.items()}

    @property
    def has_classes(self) -> bool:
        return bool(self._classes)

    def _keep_others(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        return {f"source_{key}" if key in self._displaced else key: value for key, value in fields.items()}

    def label(self, entries: Iterable[ListingEntry]) -> Iterator[ListingEntry]:
        is_declared = False
        for one in entries:
            # Where there are objects, the column is theirs.
            if self._classes and isinstance(one, Item) and "boxes" not in one.fields:
                if not is_declared:
                    yield FieldDeclaration(CLASS_FIELDS, dict(self._classes.values()))
                    is_declared = True
                if found := self._classes.get(one.fields.get(self._column, "")):
                    one.fields = {**self._keep_others(one.fields), "label": found[0], "class": found[1]}
                elif one.fields.get(self._column) == "":
                    one.fields = {key: value for key, value in one.fields.items() if key != self._column}
            yield one
