"""Lines with their places in bytes, by which a worker reads one of them alone."""

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO

HEAD_BYTES = 4
_PIECE_CHARACTERS = 1 << 22


@dataclass(slots=True)
class Line:
    number: int
    # Where it lies in the file, in bytes.
    offset: int
    length: int
    # With its line ending, and in UTF-8 unless the file is wrong. None for a line over the limit.
    data: bytes | None


def encoding_of(head: bytes) -> tuple[str, int]:
    """The encoding of any line of a file that starts with these bytes, and the length of its BOM."""
    encoding: str = json.detect_encoding(head)
    mark = len("".encode(encoding))
    if mark and encoding != "utf-8-sig":
        encoding += "-le" if head.startswith(b"\xff") else "-be"
    return encoding.removesuffix("-sig"), mark


def _encoding(file: IO[bytes]) -> tuple[str, int]:
    file.seek(0)
    return encoding_of(file.read(HEAD_BYTES))


def read_span(file: IO[bytes], offset: int, length: int) -> bytes:
    """The data of the line that `lines` found at this place."""
    encoding, _ = _encoding(file)
    file.seek(offset)
    return in_utf8(file.read(length), encoding)


def in_utf8(data: bytes, encoding: str) -> bytes:
    return data if encoding == "utf-8" else data.decode(encoding, "replace").encode()


def lines(file: IO[bytes], max_bytes: int) -> Iterator[Line]:
    """Every line of a seekable file. A long one is measured first, and read only if within the limit."""
    encoding, offset = _encoding(file)
    is_wide = encoding != "utf-8"
    file.seek(offset)
    # Latin-1 hands UTF-8 through byte for byte, and lets the wrapper find every kind of line ending.
    text = io.TextIOWrapper(file, encoding if is_wide else "latin-1", "replace", newline="")
    try:
        return_bytes = len("\r".encode(encoding))
        number, after_return = 0, False
        while piece := text.readline(_PIECE_CHARACTERS):
            if after_return and piece == "\n":
                # The rest of a CRLF that fell between two pieces.
                offset, after_return = offset + return_bytes, False
                continue
            data = piece.encode("utf-8" if is_wide else "latin-1")
            length = first_length = len(piece.encode(encoding)) if is_wide else len(data)
            while piece[-1] not in "\r\n" and (more := text.readline(_PIECE_CHARACTERS)):
                piece = more
                length += len(piece.encode(encoding)) if is_wide else len(piece)
            ending = (piece.endswith(("\r", "\n")) + piece.endswith("\r\n")) * return_bytes
            fits = length - ending <= max_bytes
            if fits and length > first_length:
                position = file.tell()
                data = read_span(file, offset, length)
                file.seek(position)
            number += 1
            yield Line(number, offset, length, data if fits else None)
            offset, after_return = offset + length, piece[-1] == "\r"
    finally:
        # Otherwise the wrapper would close the caller's file.
        if not file.closed:
            text.detach()
