"""A table's rows as mappings with settled names and types, from CSV, TSV or any file of objects."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from packline.core.errors import Rejected, UsageError
from packline.sources.layouts.table.csv_file import find_header, plain_name, rows
from packline.sources.layouts.table.options import TextTableOptions
from packline.sources.lines import TextFile
from packline.sources.names import plain_int
from packline.sources.parts.patterns import Pattern

CAPTION_COLUMNS = ("captions", "caption", "text")
CONVERSATION_COLUMNS = ("conversations", "messages")
# In order of preference, as `plain_name` spells them.
PATH_COLUMNS = ("filename", "path", "image", "filepath", "imagepath", "images")
# These name a file without saying where it is.
_NAME_COLUMNS = ("imagename", "imgname", "imageid", "imgid", "img", "file", "id")
URL_COLUMNS = ("imageurl", "imgurl", "photourl", "url", "urls")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][+-]?[0-9]+)?|[eE][+-][0-9]+)")
# `1,234` may be a thousand or so.
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3}")
_NO_NUMBER = frozenset({"nan", "na", "n/a", "#n/a", "null"})

Row = tuple[int, dict[str, Any] | Rejected]


@dataclass(frozen=True, slots=True)
class Table:
    # None where `source.parts` says where the images are.
    path_column: str | None
    # The columns that have a value in some row.
    filled: set[str]
    rows: Callable[[], Iterator[Row]]
    warnings: tuple[str, ...] = ()
    # Each column's name as it is written.
    spellings: Mapping[str, str] = field(default_factory=dict)
    has_header: bool = True


def _lower_names(names: Iterable[str]) -> list[str]:
    """Names in lower case, apart from those that only their case tells apart."""
    names = [name.strip() for name in names]
    uses = Counter(name.lower() for name in names)
    return [name.lower() if uses[name.lower()] == 1 else name for name in names]


def list_key_columns(options: TextTableOptions) -> list[str]:
    """The columns by which the header is known, in order of preference."""
    in_patterns = [name for part in options.parts.values() for name in Pattern(part.path).names]
    given = [options.column] if options.column else in_patterns
    return [*map(plain_name, given)] or [*PATH_COLUMNS, *_NAME_COLUMNS, *URL_COLUMNS]


def _find_path_column(
    names: list[str], table: str, wanted: Sequence[str], options: TextTableOptions
) -> str | None:
    found = next((name for one in wanted for name in names if plain_name(name) == one), None)
    if options.parts and found:
        return None
    if found:
        return found
    if options.column or options.parts:
        fix = (
            "name its columns in source.parts"
            if options.parts
            else "set source.column to its column of paths"
        )
        raise UsageError(f"{table} has no column '{options.column or wanted[0]}': {fix}.")
    raise UsageError(
        f"{table} has no column file_name, path, image, id or url: set source.column to its column of paths, "
        "or give its folder with source.kind set to folder to pack the images without it."
    )


def _as_float(cell: str) -> float | None:
    if _DECIMAL.fullmatch(cell):
        return float(cell) if math.isfinite(float(cell)) else None
    number = plain_int(cell)
    return float(number) if number is not None and abs(number) <= 1 << 53 else None


def _as_whole_number(cell: str) -> int | None:
    """A spreadsheet, or one gap in pandas, makes `1.0` of the label 1."""
    return plain_int(re.sub(r"[.,]0{1,2}$|\.0+$", "", cell))


def _as_comma_float(cell: str) -> float | None:
    return None if "." in cell else _as_float(cell.replace(",", "."))


def _as_texts(cell: str) -> list[str] | None:
    with suppress(ValueError, RecursionError):
        if isinstance(texts := json.loads(cell), list) and all(isinstance(text, str) for text in texts):
            return texts
    return None


class _Column:
    """Infers the type of a column from all its cells."""

    def __init__(self, parsers: list[Callable[[str], Any]]) -> None:
        self._parsers = parsers
        self._may_be_thousands = True
        # Cells that read as numbers, less those that don't.
        self._numbers_ahead = 0
        self._first_text: tuple[int, str] | None = None
        self._holds_numbers = _as_float in parsers
        self._has_values = False
        self.is_filled = False

    def see(self, cell: str, line: int) -> None:
        cell = cell.strip()
        self.is_filled = self.is_filled or bool(cell)
        if not cell or (self._holds_numbers and cell.lower() in _NO_NUMBER):
            return
        self._has_values = True
        self._parsers = [parser for parser in self._parsers if parser(cell) is not None]
        if "," in cell and not _THOUSANDS.fullmatch(cell):
            self._may_be_thousands = False
        if not self._holds_numbers:
            return
        # Zero-padded digits are codes, and being text is no surprise.
        if self._parsers or cell.isdecimal() or _DECIMAL.fullmatch(cell):
            self._numbers_ahead += 1
        else:
            self._numbers_ahead -= 1
            self._first_text = self._first_text or (line, cell[:40])

    def explain_text(self) -> str | None:
        """Say why a column that looks like numbers is read as text."""
        if self._is_ambiguous():
            return "its commas may mark decimals or thousands"
        if self._first_text and self._numbers_ahead > 0:
            return "line {} has '{}'".format(*self._first_text)
        return None

    def value(self, cell: str) -> Any:
        """None for a gap among numbers."""
        if self._parsers and self._has_values and not self._is_ambiguous():
            return self._parsers[0](cell.strip())
        return cell

    def _is_ambiguous(self) -> bool:
        return self._parsers == [_as_comma_float] and self._may_be_thousands


def read_csv(file: TextFile, options: TextTableOptions) -> Table:
    name, wanted = file.name, list_key_columns(options)
    header = find_header(file, lambda cell: plain_name(cell) in wanted)
    names = _lower_names(header.names if header else [])
    path_column = _find_path_column(names, name, wanted, options)
    assert header is not None
    if twice := [key for key, uses in Counter(names).items() if key and uses > 1]:
        raise UsageError(f"{name} has two columns named '{twice[0]}': rename one.")

    numbers: list[Callable[[str], Any]] = [plain_int, _as_float]
    if header.separator != ",":
        numbers.append(_as_comma_float)
    parsers: dict[str, list[Callable[[str], Any]]] = {"id": [plain_int], "captions": [_as_texts]}
    # What names a file stays as it is written.
    as_text = [key for key in names if key == path_column or (options.parts and plain_name(key) in wanted)]
    parsers |= {key: [] for key in (*as_text, "split", "caption", "text") if key != "id"}
    parsers["label"] = [_as_whole_number, *numbers]
    columns = [_Column(parsers.get(key, numbers)) for key in names]
    for number, cells in rows(file, header):
        if not isinstance(cells, Rejected):
            for each, cell in zip(columns, cells, strict=True):
                each.see(cell, number)

    def typed() -> Iterator[Row]:
        for number, cells in rows(file, header):
            if isinstance(cells, Rejected):
                yield number, cells
                continue
            values = ((key, each.value(cell)) for key, each, cell in zip(names, columns, cells, strict=True))
            yield number, {key: value for key, value in values if key and value is not None}

    named = {key: each for key, each in zip(names, columns, strict=True) if key}
    warnings = tuple(
        f"The column '{key}' of {name} is read as text, not as numbers: {reason}."
        for key, each in named.items()
        if (reason := each.explain_text())
    )
    filled = {key for key, each in named.items() if each.is_filled}
    return Table(path_column, filled, typed, warnings, dict(zip(names, header.names, strict=True)))


def read_objects(name: str, as_written: Callable[[], Iterator[Row]], options: TextTableOptions) -> Table:
    wanted, whole_labels, spellings = list_key_columns(options), False, dict[str, str]()

    def objects() -> Iterator[Row]:
        for number, found in as_written():
            if isinstance(found, dict):
                spellings.update(zip(keys := _lower_names(found), found, strict=True))
                found = dict(zip(keys, found.values(), strict=True))
                if whole_labels and found.get("label") is not None:
                    found["label"] = _as_whole_number(str(found["label"]))
            yield number, found

    first = [found for _, found in islice(objects(), 100)]
    if first and all(isinstance(found, Rejected) for found in first):
        assert isinstance(first[0], Rejected)
        raise UsageError(f"{name} should hold one JSON object for each image, but {first[0].detail}.")
    filled, all_whole = set(), True
    for _, found in objects():
        if isinstance(found, dict):
            filled |= {key for key, value in found.items() if value not in (None, "")}
            all_whole &= found.get("label") is None or _as_whole_number(str(found["label"])) is not None
    whole_labels = all_whole
    return Table(_find_path_column(list(spellings), name, wanted, options), filled, objects, (), spellings)
