"""The marks, which are lines in the file of `filter.exclude`. Other lines there are left as they are."""

import json
import threading
from collections.abc import Collection, Iterable
from pathlib import Path

from packline.core.text import open_text
from packline.core.tiles import split_tile_id
from packline.pipeline.discover.exclusions import list_spellings
from packline.storage.disk import write_atomically

# An id as JSON, and the split that it has to be in, if any.
Spelling = tuple[str | None, str]


class MarkedIds:
    def __init__(self, lines: list[str], splits: Collection[str]) -> None:
        self.lines = {line: list_spellings(line.strip(), splits) for line in lines if line.strip()}
        self._spellings: set[Spelling] = set().union(*self.lines.values())

    def has_record(self, split: str, item_id: str) -> bool:
        return not self._spellings.isdisjoint(_spell(split, item_id))

    def list_ids(self, split: str) -> list[str]:
        return [item_id for own, item_id in self._spellings if own in (None, split)]


def _spell(split: str, item_id: str) -> set[Spelling]:
    """A picture's id stands for its tiles too."""
    picture, place = split_tile_id(str(json.loads(item_id)))
    ids = {item_id, json.dumps(picture)} if place.replace("_", "", 1).isdecimal() else {item_id}
    return {(own, one) for own in (None, split) for one in ids}


class MarkFile:
    """It is read again whenever it has changed, so that people can edit it meanwhile."""

    def __init__(self, path: Path, splits: Collection[str], encoding: str | None) -> None:
        self.path, self._splits, self._encoding = path, splits, encoding
        self._lock = threading.RLock()
        self._last: tuple[list[str], MarkedIds] = [], MarkedIds([], splits)

    def _read_lines(self) -> list[str]:
        if not self.path.exists():
            return []
        with open_text(self.path.open("rb"), self.path.name, self._encoding) as text:
            return [line.removesuffix("\n") for line in text]

    def read(self) -> MarkedIds:
        with self._lock:
            if (lines := self._read_lines()) != self._last[0]:
                self._last = lines, MarkedIds(lines, self._splits)
            return self._last[1]

    def add(self, records: Iterable[tuple[str, str, bool]]) -> None:
        """Each is a split, an id, and whether another split has that id too."""
        with self._lock:
            marked = self.read()
            new = (self._format_line(*record) for record in records if not marked.has_record(*record[:2]))
            self._write([*self._last[0], *dict.fromkeys(new)])

    def remove(self, records: Iterable[tuple[str, str]]) -> None:
        with self._lock:
            marked, spellings = self.read(), {one for record in records for one in _spell(*record)}
            self._write([line for line in self._last[0] if spellings.isdisjoint(marked.lines.get(line, ()))])

    def _format_line(self, split: str, item_id: str, is_shared: bool) -> str:
        line = f"{split}/" * is_shared + str(json.loads(item_id))
        is_plain = (
            line.isprintable() and line == line.strip().strip('"') and (line.isascii() or not self._encoding)
        )
        return line if is_plain else json.dumps(line)

    def _write(self, lines: list[str]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        text = "".join(f"{line}\n" for line in lines)
        write_atomically(self.path.resolve(), text.encode(self._encoding or "utf-8"))
