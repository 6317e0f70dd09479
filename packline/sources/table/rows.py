"""A table's rows as mappings with settled names and types, from CSV, TSV or JSON Lines."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import IO, Any

from packline.core.errors import Rejected, UsageError
from packline.sources.lines import json_objects
from packline.sources.names import plain_int
from packline.sources.table.csv_file import find_header, plain_name, rows

CAPTION_COLUMNS = ("captions", "caption", "text")
# In order of preference, as `plain_name` spells them.
_PATH_COLUMNS = ("filename", "path", "image", "filepath", "imagepath")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][+-]?[0-9]+)?|[eE][+-][0-9]+)")
# `1,234` may be a thousand or so.
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_NO_NUMBER = frozenset({"nan", "na", "n/a", "#n/a", "null"})

Row = tuple[int, dict[str, Any] | Rejected]


@dataclass(frozen=True, slots=True)
class Table:
    path_column: str
    # Which of `id`, `split` and the caption columns have a value in some row.
    filled: set[str]
    rows: Iterator[Row]
    doubts: tuple[str, ...] = ()


def _lowered(names: Iterable[str]) -> list[str]:
    """Names in lower case, apart from those that only their case tells apart."""
    names = [name.strip() for name in names]
    uses = Counter(name.lower() for name in names)
    return [name.lower() if uses[name.lower()] == 1 else name for name in names]


def _wanted(column: str | None) -> tuple[str, ...]:
    return (plain_name(column),) if column else _PATH_COLUMNS


def _path_column(names: list[str], table: str, column: str | None) -> str:
    for wanted in _wanted(column):
        for name in names:
            if plain_name(name) == wanted:
                return name
    if column:
        raise UsageError(f"{table} has no column '{column}': set source.column to its column of paths.")
    raise UsageError(
        f"{table} has no column file_name, path or image: set source.column to its column of paths, "
        "or source.kind to folder to pack the images without it."
    )


def _as_float(cell: str) -> float | None:
    if _DECIMAL.fullmatch(cell):
        return float(cell) if math.isfinite(float(cell)) else None
    number = plain_int(cell)
    return float(number) if number is not None and abs(number) <= 1 << 53 else None


def _as_comma_float(cell: str) -> float | None:
    return None if "." in cell else _as_float(cell.replace(",", "."))


def _as_texts(cell: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(texts := json.loads(cell), list) and all(isinstance(text, str) for text in texts):
            return texts
    return None


class _Column:
    """Learns from every cell how the whole column reads."""

    def __init__(self, readings: list[Callable[[str], Any]]) -> None:
        self._readings = readings
        self._may_be_thousands = True
        # Cells that read as numbers, less those that don't.
        self._numbers_ahead = 0
        self._first_text: tuple[int, str] | None = None
        self._holds_numbers = _as_float in readings
        self._has_values = False
        self.is_filled = False

    def see(self, cell: str, line: int) -> None:
        cell = cell.strip()
        self.is_filled = self.is_filled or bool(cell)
        if not cell or (self._holds_numbers and cell.lower() in _NO_NUMBER):
            return
        self._has_values = True
        self._readings = [reading for reading in self._readings if reading(cell) is not None]
        if "," in cell and not _THOUSANDS.fullmatch(cell):
            self._may_be_thousands = False
        if not self._holds_numbers:
            return
        # Zero-padded digits are codes, and being text is no surprise.
        if self._readings or cell.isdecimal() or _DECIMAL.fullmatch(cell):
            self._numbers_ahead += 1
        else:
            self._numbers_ahead -= 1
            self._first_text = self._first_text or (line, cell[:40])

    def doubt(self) -> str | None:
        """Why a column that looks like numbers is text."""
        if self._is_ambiguous():
            return "its commas may mark decimals or thousands"
        if self._first_text and self._numbers_ahead > 0:
            return "line {} has '{}'".format(*self._first_text)
        return None

    def value(self, cell: str) -> Any:
        """None for a gap among numbers."""
        if self._readings and self._has_values and not self._is_ambiguous():
            return self._readings[0](cell.strip())
        return cell

    def _is_ambiguous(self) -> bool:
        return self._readings == [_as_comma_float] and self._may_be_thousands


def read_csv(file: IO[bytes], name: str, column: str | None, max_bytes: int) -> Table:
    header = find_header(file, name, lambda cell: plain_name(cell) in _wanted(column))
    names = _lowered(header.names if header else [])
    path_column = _path_column(names, name, column)
    assert header is not None
    if twice := [key for key, uses in Counter(names).items() if key and uses > 1]:
        raise UsageError(f"{name} has two columns named '{twice[0]}': rename one.")

    numbers: list[Callable[[str], Any]] = [plain_int, _as_float]
    if header.separator != ",":
        numbers.append(_as_comma_float)
    readings: dict[str, list[Callable[[str], Any]]] = {"id": [plain_int], "captions": [_as_texts]}
    readings |= {key: [] for key in (path_column, "split", "caption", "text")}
    columns = [_Column(readings.get(key, numbers)) for key in names]
    for number, cells in rows(file, name, header, max_bytes):
        if not isinstance(cells, Rejected):
            for each, cell in zip(columns, cells, strict=True):
                each.see(cell, number)

    def typed() -> Iterator[Row]:
        for number, cells in rows(file, name, header, max_bytes):
            if isinstance(cells, Rejected):
                yield number, cells
                continue
            values = ((key, each.value(cell)) for key, each, cell in zip(names, columns, cells, strict=True))
            yield number, {key: value for key, value in values if key and value is not None}

    named = {key: each for key, each in zip(names, columns, strict=True) if key}
    doubts = tuple(
        f"The column '{key}' of {name} is read as text, not as numbers: {doubt}."
        for key, each in named.items()
        if (doubt := each.doubt())
    )
    return Table(path_column, {key for key, each in named.items() if each.is_filled}, typed(), doubts)


def read_json_lines(file: IO[bytes], name: str, column: str | None, max_bytes: int) -> Table:
    def objects() -> Iterator[Row]:
        for number, found in json_objects(file, name, max_bytes):
            if isinstance(found, dict):
                found = dict(zip(_lowered(found), found.values(), strict=True))
            yield number, found

    first = [found for _, found in islice(objects(), 100)]
    if first and all(isinstance(found, Rejected) for found in first):
        assert isinstance(first[0], Rejected)
        raise UsageError(f"{name} should hold one JSON object a line, but {first[0].detail}.")
    names = [key for found in first if isinstance(found, dict) for key in found]
    path_column = _path_column(names, name, column)
    filled = set()
    for _, found in objects():
        if isinstance(found, dict):
            filled |= {key for key in ("id", "split", *CAPTION_COLUMNS) if found.get(key) not in (None, "")}
    return Table(path_column, filled, objects())
