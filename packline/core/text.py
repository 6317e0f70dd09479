"""Read a file as text."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

from packline.core.errors import UsageError

SET_ENCODING = "save the file as UTF-8, or set source.encoding to its encoding"


@contextmanager
def open_text(
    file: IO[bytes],
    name: str,
    encoding: str | None = None,
    *,
    advice: str = SET_ENCODING,
    errors: str = "strict",
    newline: str | None = None,
) -> Iterator[TextIO]:
    """Open a seekable file as text. By default every line ends in `\\n`. The file is closed at the end."""
    head = file.read(4)
    file.seek(0)
    with io.TextIOWrapper(file, encoding or json.detect_encoding(head), errors, newline) as text:
        try:
            yield text
        except UnicodeError:
            raise UsageError(
                f"{name} is not {text.encoding.upper().removesuffix('-SIG')} text: {advice}."
            ) from None
