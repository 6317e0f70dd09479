"""A text file's lines with their numbers, read in bounded memory."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO, Any, NamedTuple, TextIO

from packline.core.errors import Reason, Rejected
from packline.core.text import SET_ENCODING, open_text
from packline.storage.trees.base import suffix_of

_UNDECODED = re.compile("[\0\udc80-\udcff]")
_PIECE = 1 << 22


class Line(NamedTuple):
    number: int
    text: str | None  # with a newline; None for one over the limit
    span: range  # its bytes in the file

    @property
    def is_garbled(self) -> bool:
        return bool(_UNDECODED.search(self.text or ""))


@dataclass(frozen=True)
class TextFile:
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    name: str
    encoding: str | None
    max_bytes: int

    @property
    def encoding_fault(self) -> str:
        return f"is not {(self.encoding or 'utf-8').upper()} text: {SET_ENCODING}"

    def lines(self, limit: int | None = None) -> Iterator[Line]:
        limit = min(limit or self.max_bytes, self.max_bytes)
        # One bad line must not cost the others.
        with (
            self.open() as file,
            open_text(file, self.name, self.encoding, errors="surrogateescape", newline="") as text,
        ):
            mark, number, last = len("".encode(text.encoding)), 0, ""
            stop = mark
            while line := text.readline(_PIECE):
                start, stop = stop, stop + _measure(line, text) - mark
                if line == "\n" and last.endswith("\r"):  # a CRLF that fell between two pieces
                    last = ""
                    continue
                # A long line is measured first, so that one over the limit is never held.
                number, length, last = number + 1, len(line), line
                while last and not last.endswith(("\r", "\n")):
                    last = text.readline(_PIECE)
                    length, stop = length + len(last), stop + _measure(last, text) - mark
                if length - len(last) + len(last.rstrip("\r\n")) > limit:
                    yield Line(number, None, range(start, stop))
                    continue
                line = line if length == len(line) else self._read_again(mark, range(start, stop), text)
                # Files that were joined end to end have a BOM at each seam.
                yield Line(number, line.removeprefix("\ufeff").rstrip("\r\n") + "\n", range(start, stop))

    def _read_again(self, mark: int, span: range, text: TextIO) -> str:
        with self.open() as file:
            head = file.read(mark)
            file.seek(span.start)
            return (head + file.read(len(span))).decode(text.encoding, "surrogateescape")


def _measure(piece: str, text: TextIO) -> int:
    return len(piece.encode(text.encoding, "surrogateescape"))


def describe_line(name: str, number: int) -> str:
    """A JSON array counts its entries, and Parquet its rows."""
    unit = {"json": "entry", "parquet": "row"}.get(suffix_of(name), "line")
    return f"{unit} {number} of {name}"


def bad_line(name: str, number: int, fault: str) -> Rejected:
    return Rejected(Reason.MALFORMED, f"{describe_line(name, number)} {fault}")


def long_line(name: str, number: int) -> Rejected:
    return Rejected(Reason.TOO_LARGE, f"line {number} of {name} is too long: raise source.max_bytes")


def read_json_objects(file: TextFile) -> Iterator[tuple[int, dict[str, Any] | Rejected]]:
    """Each line of JSON Lines by its number: the object, or what is wrong with it."""
    # pandas writes NaN for a missing value.
    decode = json.JSONDecoder(parse_constant=lambda _: None).decode
    for line in file.lines():
        if line.text is None:
            yield line.number, long_line(file.name, line.number)
        elif line.is_garbled:
            yield line.number, bad_line(file.name, line.number, file.encoding_fault)
        elif text := line.text.strip():
            try:
                found = decode(text)
            except (ValueError, RecursionError):
                found = bad_line(file.name, line.number, "is cut off or is not valid JSON")
            is_read = isinstance(found, dict | Rejected)
            yield line.number, found if is_read else bad_line(file.name, line.number, "is not a JSON object")
