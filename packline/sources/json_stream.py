"""Stream the entries of a large JSON file, within limits, and with the numbers that Python writes and JSON lacks."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TextIO

import ijson
import numpy as np

from packline.core.errors import DataError

MOST_DEPTH, LONGEST_VALUE = 100, 16 << 20
_BLOCK = 1 << 18
_DIGITS_ALIKE = bytes.maketrans(b"123456789", b"0" * 9)
_ODD_NUMBER = re.compile(rb"NaN|-?Infinity|(?<![\d.eE+-])-?\d{19,}(?![\d.eE])")
_ESCAPE = re.compile(rb"(?i)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)")
_STEPS = np.zeros(256, np.int8)
_STEPS[[*b"[{"]], _STEPS[[*b"]}"]] = 1, -1


class LimitedReader:
    """Stands between the text and the parser, whose memory grows with the square of the depth."""

    def __init__(self, text: TextIO, name: str) -> None:
        self._text, self._name = text, name
        self._rest, self._depth = b"", 0
        self._in_string, self._since_quote = False, 0

    def read(self, size: int) -> bytes:
        """Each piece ends at a comma, so that no number or escape is cut in two."""
        if not size:
            return b""
        pieces, length = [self._rest], len(self._rest)
        self._rest = b""
        while block := self._text.read(_BLOCK).encode():
            head, comma, self._rest = block.rpartition(b",")
            if comma:
                return self._check(b"".join((*pieces, head, comma)))
            pieces.append(block)
            self._rest, length = b"", length + len(block)
            if length > LONGEST_VALUE:
                raise self._too_long()
        return self._check(b"".join(pieces))

    def _too_long(self) -> DataError:
        return DataError(
            f"{self._name} has a value of over {LONGEST_VALUE:,} bytes, which no annotation needs."
        )

    def _check(self, data: bytes) -> bytes:
        plain = data.replace(b"\\\\", b"__").replace(b'\\"', b"__") if b"\\" in data else data
        codes, began_in_string = np.frombuffer(plain, np.uint8), self._in_string
        quotes = np.flatnonzero(codes == ord('"'))
        folded = codes | 0x20  # makes each square bracket a curly one
        brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        outside = brackets[np.searchsorted(quotes, brackets) % 2 == began_in_string]
        depths = self._depth + np.cumsum(_STEPS[codes[outside]])
        if depths.max(initial=0) > MOST_DEPTH:
            raise DataError(f"{self._name} is nested over {MOST_DEPTH} deep, which no annotation needs.")
        self._depth = int(depths[-1]) if len(depths) else self._depth
        self._in_string ^= bool(len(quotes) % 2)
        self._since_quote = len(data) - int(quotes[-1]) if len(quotes) else self._since_quote + len(data)
        if self._in_string and self._since_quote > LONGEST_VALUE:
            raise self._too_long()

        def respell(number: re.Match[bytes]) -> bytes:
            if np.searchsorted(quotes, number.start()) % 2 != began_in_string:
                return number[0]
            return b'"%s"' % number[0] if number[0][-1:].isdigit() else b"null"

        is_odd = b"NaN" in data or b"Infinity" in data or b"0" * 19 in data.translate(_DIGITS_ALIKE)
        data = _ODD_NUMBER.sub(respell, data) if is_odd else data
        # Half an emoji, where a text was cut short, is no character, and parsers refuse it.
        return _ESCAPE.sub(lambda found: b"?" if found[1] else found[0], data) if b"\\" in data else data


def entries_of(text: TextIO, name: str, section: str = "") -> Iterator[Any]:
    """Yield the entries of the array under that key, or at the top.

    NaN and the infinities become None, and a whole number of 19 digits or more becomes text.
    """
    return _parse(ijson.items, text, name, f"{section}.item".removeprefix("."))


def pairs_of(text: TextIO, name: str, section: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the keys and values of the object under that key, or at the top."""
    return _parse(ijson.kvitems, text, name, section)


def _parse(parser: Callable[..., Iterator[Any]], text: TextIO, name: str, prefix: str) -> Iterator[Any]:
    try:
        yield from parser(LimitedReader(text, name), prefix, use_float=True)
    except ijson.JSONError as error:
        said = error.args[0].decode("ascii", "replace") if type(error.args[0]) is bytes else error
        raise make_syntax_error(text, name, str(said).partition("\n")[0].rstrip(".")) from None


def make_syntax_error(text: TextIO, name: str, cause: str) -> DataError:
    return DataError(
        f"{name} is cut off or is not valid JSON (line {_find_bad_line(text)}: {cause}): download or write it again."
    )


def _find_bad_line(text: TextIO) -> int:
    """The parser counts no lines, so it is given them again one at a time."""
    text.seek(0)
    parser, number = ijson.basic_parse_coro(events := ijson.sendable_list()), 1
    with suppress(ijson.JSONError):
        while line := text.readline(_BLOCK):
            parser.send(_ODD_NUMBER.sub(b"0", line.encode()))
            events.clear()
            number += line.endswith("\n")
    return number
