"""A large JSON object whose values are long arrays. It is checked once, and then any array can be read alone."""

import mmap
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, TextIO

import msgspec

from packline.sources.json_stream import LimitedReader, make_syntax_error

# With the hook, a number that is too large is infinite, and no error.
_parse_entry = msgspec.json.Decoder(float_hook=float).decode


class JsonSections:
    """The text is copied to a temporary file and mapped, so memory holds only where each entry begins."""

    def __init__(self, text: TextIO, name: str) -> None:
        reader = LimitedReader(text, name)
        with tempfile.TemporaryFile() as file:
            file.writelines(iter(lambda: reader.read(1), b""))
            file.write(b"\n")  # an empty file cannot be mapped
            file.flush()
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        try:
            self._sections = msgspec.json.decode(data, type=dict[str, msgspec.Raw])
        except msgspec.ValidationError:
            self._sections = {}
        except msgspec.DecodeError as error:
            raise make_syntax_error(text, name, str(error).partition(" (byte")[0]) from None
        self._entries: dict[str, list[msgspec.Raw]] = {}

    def list_entries(self, section: str, parse: Callable[[msgspec.Raw], Any] | None = None) -> Iterator[Any]:
        """NaN and long numbers come as from `entries_of`."""
        if section not in self._entries:
            self._entries[section] = []
            with suppress(KeyError, msgspec.ValidationError):
                self._entries[section] = msgspec.json.decode(self._sections[section], type=list[msgspec.Raw])
        return map(parse or _parse_entry, self._entries[section])
