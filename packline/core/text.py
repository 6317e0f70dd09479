"""Tell a file's encoding from its first bytes, and read it strictly."""

import codecs
import io
from pathlib import Path
from typing import IO, Any, BinaryIO, TextIO

from packline.core.errors import UsageError

HEAD_BYTES = 1024
_BLOCK_BYTES = 1 << 16
# UTF-32's little-endian mark begins with UTF-16's, so it comes first.
_MARKS = {
    "utf-32-le": codecs.BOM_UTF32_LE,
    "utf-32-be": codecs.BOM_UTF32_BE,
    "utf-16-le": codecs.BOM_UTF16_LE,
    "utf-16-be": codecs.BOM_UTF16_BE,
    "utf-8": codecs.BOM_UTF8,
}


def encoding_of(head: bytes) -> tuple[str, int]:
    """The encoding of a file that starts with these bytes, and the length of its BOM."""
    for encoding, mark in _MARKS.items():
        if head.startswith(mark):
            return encoding, len(mark)
    # UTF-8 text has no zero bytes. In UTF-16 they are the upper halves of ASCII characters.
    even, odd = head[:HEAD_BYTES:2].count(0), head[1:HEAD_BYTES:2].count(0)
    # A stray zero or two is damage, not an encoding.
    if 32 * max(even, odd) < len(head[:HEAD_BYTES]):
        return "utf-8", 0
    if odd > 4 * even:
        return "utf-16-le", 0
    if even > 4 * odd:
        return "utf-16-be", 0
    return "utf-8", 0


class _Transcoder(io.RawIOBase):
    def __init__(self, file: IO[bytes], name: str) -> None:
        self.name = name
        self._file = file
        self._decoder: codecs.IncrementalDecoder | None = None
        self._encoding = "utf-8"
        self._ready = memoryview(b"")
        self._line = 1
        self._after_return = False

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while not self._ready:
            block = self._file.read(_BLOCK_BYTES)
            self._ready = memoryview(self._decode(block).encode())
            if not block:
                break
        count = min(len(buffer), len(self._ready))
        buffer[:count] = self._ready[:count]
        self._ready = self._ready[count:]
        return count

    def close(self) -> None:
        self._file.close()
        super().close()

    def _decode(self, block: bytes) -> str:
        last = not block
        if self._decoder is None:
            self._encoding, mark = encoding_of(block)
            self._decoder = codecs.getincrementaldecoder(self._encoding)()
            block = block[mark:]
        try:
            text = self._decoder.decode(block, last)
        except UnicodeDecodeError as error:
            raise self._refusal(error.object[: error.start].decode(self._encoding, "replace")) from None
        if "\0" in text:
            raise self._refusal(text.partition("\0")[0])
        self._count_lines(text)
        return text

    def _count_lines(self, text: str) -> None:
        self._line += text.count("\n") - (self._after_return and text.startswith("\n"))
        if "\r" in text:
            self._line += text.count("\r") - text.count("\r\n")
        self._after_return = text.endswith("\r")

    def _refusal(self, good_text: str) -> UsageError:
        self._count_lines(good_text)
        encoding = self._encoding.upper().removesuffix("-LE").removesuffix("-BE")
        return UsageError(f"Line {self._line} of {self.name} is not {encoding} text: save the file as UTF-8.")


def as_utf8(file: IO[bytes], name: str) -> BinaryIO:
    """The file's text as valid UTF-8 with no BOM. Closing the result closes the file."""
    return io.BufferedReader(_Transcoder(file, name), _BLOCK_BYTES)


def as_text(file: IO[bytes], name: str) -> TextIO:
    return io.TextIOWrapper(as_utf8(file, name), encoding="utf-8")


def open_text(path: Path) -> TextIO:
    """Open a text file. Every line ends in `\\n`; bytes that aren't text raise UsageError with their line."""
    return as_text(path.open("rb"), str(path))
