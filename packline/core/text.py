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
) -> Iterator[TextIO]:
    """A seekable file's text, in which every line ends in `\\n`. The file is closed at the end."""
    head = file.read(4)
    file.seek(0)
    with io.TextIOWrapper(file, encoding or json.detect_encoding(head), errors) as text:
        try:
            yield text
        except UnicodeError:
            raise UsageError(
                f"{name} is not {text.encoding.upper().removesuffix('-SIG')} text: {advice}."
            ) from None
