"""Rows of CSV and TSV, whatever the separator and whatever stands above the header."""

import csv
import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from packline.core.errors import Rejected, UsageError
from packline.sources.lines import Line, TextFile, bad_line, long_line

_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 100
_HEADER_BYTES = 1 << 20
# Past this many lines in one row, a quote was left open.
_ROW_LINES = 1000


@dataclass(frozen=True, slots=True)
class Header:
    line: int
    separator: str
    # As written. A column with no name has "".
    names: list[str]
    # Whether it is written `a, b, c`.
    spaced: bool


def _text(line: Line, file: TextFile) -> str:
    if line.is_garbled:
        raise UsageError(f"Line {line.number} of {file.name} {file.encoding_fault}.")
    return line.text or ""


def _trim(cells: list[str]) -> list[str]:
    cells = [cell.strip() for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def find_header(file: TextFile, is_key_column: Callable[[str], bool]) -> Header | None:
    """The first row that names a key column. One that names nothing else may be a title, so it comes last."""
    alone = None
    for line in islice(file.lines(_HEADER_BYTES), _HEADER_WITHIN_LINES):
        text = _text(line, file)
        readings = []
        for separator in _SEPARATORS:
            with suppress(csv.Error):
                names = _trim(next(csv.reader([text], delimiter=separator, skipinitialspace=True), []))
                if any(map(is_key_column, names)):
                    readings.append(Header(line.number, separator, names, f"{separator} " in text))
        if readings:
            header = max(readings, key=lambda reading: len(reading.names))
            if sum(map(bool, header.names)) > 1:
                return header
            alone = alone or header
    return alone


class _Feed:
    """Hands lines to the CSV parser, and can take back those that an open quote swallowed."""

    def __init__(self, lines: Iterator[Line], file: TextFile) -> None:
        self._lines = lines
        self._file = file
        self._returned: deque[Line] = deque()
        self.taken: list[Line] = []

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        line = self._returned.popleft() if self._returned else next(self._lines)
        self.taken.append(line)
        if line.text is None or len(self.taken) > _ROW_LINES:
            raise csv.Error
        return _text(line, self._file)

    def keep_only_first(self) -> None:
        self._returned.extendleft(reversed(self.taken[1:]))


def rows(file: TextFile, header: Header) -> Iterator[tuple[int, list[str] | Rejected]]:
    """Each row below the header by its line: one cell a column, or what is wrong with it."""
    # The module's own limit is 128 KiB a cell, and it can only be set for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), min(file.max_bytes, (1 << 31) - 1)))
    name, feed = file.name, _Feed(islice(file.lines(), header.line, None), file)
    reader = csv.reader(feed, delimiter=header.separator, skipinitialspace=header.spaced, strict=True)
    width = len(header.names)
    while True:
        feed.taken.clear()
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            feed.keep_only_first()
            line = feed.taken[0]
            if line.text is None:
                yield line.number, long_line(name, line.number)
                continue
            if header.separator != "\t":
                yield line.number, bad_line(name, line.number, "has a quote that is not closed or doubled")
                continue
            # Most programs that write TSV give quotes no meaning.
            cells = _text(line, file).rstrip("\n").split("\t")
        number, filled = feed.taken[0].number, _trim(cells)
        if not filled or filled == header.names:
            continue
        if len(filled) <= width <= len(cells):
            yield number, cells[:width]
        else:
            yield number, bad_line(name, number, f"has {len(cells)} cells where the header has {width}")


def plain_name(name: str) -> str:
    """A column's name with case, spaces and punctuation dropped: `File Name` and `file_name` agree."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).lower()
