"""A text file's lines with their numbers, read in bounded memory."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, NamedTuple

from packline.core.errors import Reason, Rejected
from packline.core.text import SET_ENCODING, open_text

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
            start = stop = mark = len("".encode(text.encoding))
            for number, line in enumerate(iter(partial(text.readline, limit + 2), ""), 1):
                piece, start = line, stop
                while piece:
                    stop += len(piece.encode(text.encoding, text.errors or "")) - mark
                    piece = "" if piece.endswith(("\r", "\n")) else text.readline(_PIECE)
                # Files that were joined end to end have a BOM at each seam.
                line = line.removeprefix("\ufeff").rstrip("\r\n")
                yield Line(number, line + "\n" if len(line) <= limit else None, range(start, stop))


def bad_line(name: str, number: int, fault: str) -> Rejected:
    return Rejected(Reason.MALFORMED, f"line {number} of {name} {fault}")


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
