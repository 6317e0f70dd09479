"""Chinese-CLIP's raw data: `<split>_imgs.tsv` of base64 images, and `<split>_texts.jsonl`."""

import binascii
import os
import re
import sqlite3
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, ClassVar

from xxhash import xxh3_128_hexdigest

from packline.core.errors import DataError, Reason, Rejected, UsageError
from packline.core.items import Item, ItemWarning, ListingEntry, SkippedFile, SourceWarning
from packline.core.lazy import Lazy
from packline.core.recipe.source import SourceSettings
from packline.core.splits import parse_split_folder
from packline.imaging.signatures import detect_image_format
from packline.sources.lines import TextFile, bad_line, json_objects, long_line
from packline.sources.names import id_from_text, split_from
from packline.sources.table.csv_file import plain_name
from packline.sources.tsv.spans import HEAD_BYTES, Line, encoding_of, in_utf8, lines
from packline.sources.tsv.texts import SCHEMA as TEXTS_SCHEMA
from packline.sources.tsv.texts import Texts, number_key
from packline.sources.warning_groups import rest_of
from packline.storage.scratch import packed, scratch, unpacked
from packline.storage.trees.base import Location, Skip, is_junk, too_large
from packline.storage.trees.roots import folder_tree, require

_IMAGES, _TEXTS = "_imgs.tsv", "_texts.jsonl"
_SCHEMA = """
    CREATE TABLE images (
        id BLOB, number TEXT, offset INTEGER, length INTEGER, size INTEGER, fingerprint TEXT,
        reason TEXT, detail BLOB
    );
"""
_ALPHABETS = f"{string.ascii_letters}{string.digits}+/-_".encode()
_TO_STANDARD = bytes.maketrans(b"-_", b"+/")
_ID_BYTES = 4096
_SHORTEST_IMAGE = 32
_SNIFFED_BYTES, _SNIFFED_LETTERS, _MOST_SNIFFED = 1 << 14, 48, 1000
# Base64 has no comma or semicolon, so a spreadsheet's separator is as clear as a tab.
_SEPARATORS = (re.compile(rb"\t"), re.compile(rb"[,;]"))


def _cells(line: bytes) -> tuple[bytes, bytes] | None:
    """A line's id, and its base64 without padding."""
    for separator in _SEPARATORS:
        if found := separator.search(line, 0, _ID_BYTES):
            id = line[: found.start()].removeprefix(b"\xef\xbb\xbf").strip(b' "')
            return id, line[found.end() :].strip(b' \t\r\n",;').rstrip(b"=")
    return None


def _header_line(first_lines: Iterable[Line]) -> int:
    """The number of the line that names the columns, or 0: most of these files have none."""
    for line in first_lines:
        cells = None if line.data is None else _cells(line.data)
        if cells and plain_name(cells[0].decode("latin-1")) in ("id", "imageid", "imgid"):
            return line.number if len(cells[1]) < _SHORTEST_IMAGE else 0
        if line.data is None or (cells and len(cells[1]) >= _SHORTEST_IMAGE and b" " not in cells[1]):
            break
    return 0


def _image_row(name: str, line: Line) -> tuple[Any, ...] | None:
    """A row of the images table, or None for an empty row."""
    id, encoded, problem = f"{name}:{line.number}", b"", None
    if line.data is None:
        problem = long_line(name, line.number)
    elif len(line.data) < _ID_BYTES and not line.data.strip(b' \t\r\n",;'):
        return None
    elif not (cells := _cells(line.data)) or not cells[0]:
        problem = bad_line(name, line.number, "is not an id, a tab and base64")
    else:
        id, encoded = cells[0].decode("utf-8", "surrogateescape"), cells[1]
        if not encoded:
            problem = Rejected(Reason.EMPTY, f"line {line.number} of {name} has no image")
        elif len(encoded) % 4 == 1 or encoded.translate(None, _ALPHABETS):
            problem = bad_line(name, line.number, "is cut off or is not base64")
    place = (line.offset, line.length, len(encoded) * 3 // 4, xxh3_128_hexdigest(encoded))
    fault = (problem.reason.value, packed(problem.detail)) if problem else ("", b"")
    return packed(id), number_key(id), *place, *fault


def _files_ending(path: Location, ending: str) -> list[str]:
    if not path.is_dir():
        return [path.name] if path.name.endswith(ending) else []
    names = (file.name for file in path.glob(f"*{ending}") if not is_junk(file.name))
    return sorted(os.fsencode(name).decode("utf-8", "surrogateescape") for name in names)


def _holds_images(path: Location) -> bool:
    """Whether one of its first lines is an id and the start of an image in base64."""
    with suppress(OSError), path.open("rb") as file:
        for line in file.read(_SNIFFED_BYTES).replace(b"\0", b"").splitlines()[:20]:
            start = (_cells(line) or (b"", b""))[1][:_SNIFFED_LETTERS]
            is_base64 = len(start) == _SNIFFED_LETTERS and not start.translate(None, _ALPHABETS)
            if is_base64 and detect_image_format(binascii.a2b_base64(start.translate(_TO_STANDARD))):
                return True
    return False


def _image_files(path: Location) -> list[str]:
    """Those with the usual names, or else any TSV of images."""
    folder, ending = (path, ".tsv") if path.is_dir() else (path.parent, "")
    return _files_ending(path, _IMAGES) or [
        name for name in _files_ending(path, ending)[:_MOST_SNIFFED] if _holds_images(folder / name)
    ]


def _split_of(name: str) -> str | None:
    if name.endswith(_IMAGES):
        return split_from(name.removesuffix(_IMAGES))
    named = parse_split_folder(name)
    return named[0] if named else "train"


class TsvSource:
    fills_folder: ClassVar[bool] = False

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self._path = path
        self._max_bytes, self._texts_encoding = settings.max_bytes, settings.encoding
        self._tree = Lazy(lambda: folder_tree(self._folder))
        self._encodings: dict[str, str] = {}

    @staticmethod
    def recognises(path: Location) -> bool:
        return bool(_image_files(path))

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        require(self._path)
        splits: dict[str, str] = {}
        for name in _image_files(self._path):
            split = _split_of(name)
            if split is None:
                raise UsageError(f"{name} names no split in Latin letters: rename it, as in train{_IMAGES}.")
            if splits.setdefault(split, name) != name:
                raise UsageError(f"{splits[split]} and {name} are both the {split} split: rename one.")
        if not splits:
            raise UsageError(
                f"{self._path} is no TSV of ids and base64 images, and holds none: try source.kind auto."
            )
        texts = {split_from(name.removesuffix(_TEXTS)): name for name in _files_ending(self._folder, _TEXTS)}
        used = {*splits.values(), *texts.values()}
        for split, name in splits.items():
            with scratch(_SCHEMA + TEXTS_SCHEMA) as database:
                try:
                    yield from self._split(database, split, name, texts.pop(split, None))
                except Rejected as problem:
                    raise DataError(f"The {split} split can't be read: {problem.detail}.") from None
        if self._path.is_dir():
            for name in texts.values():
                yield SourceWarning(f"{name} is left out: there is no {name.removesuffix(_TEXTS)}{_IMAGES}.")
            tree, advice = folder_tree(self._path, skip), "give their folder as the source"
            for other in rest_of(tree, used.__contains__, "Images beside the TSV files are left out", advice):
                if isinstance(other, SkippedFile):
                    yield ItemWarning(other.path, other.why, other.advice)

    def read(self, location: Any, fingerprint: str) -> bytes:
        name, offset, length = location
        # The limit leaves out the line ending, which takes up to eight bytes.
        if length > self._max_bytes + 8:
            raise too_large("the line", self._max_bytes)
        if name not in self._encodings:
            self._encodings[name] = encoding_of(self._tree().part(name, 0, HEAD_BYTES))[0]
        cells = _cells(in_utf8(self._tree().part(name, offset, length), self._encodings[name]))
        if cells is None or xxh3_128_hexdigest(cells[1]) != fingerprint:
            raise Rejected(Reason.MISSING, f"{name} has changed since it was listed")
        return binascii.a2b_base64(cells[1].translate(_TO_STANDARD) + b"==")

    @property
    def _folder(self) -> Location:
        return self._path if self._path.is_dir() else self._path.parent

    def _split(
        self, database: sqlite3.Connection, split: str, name: str, texts_name: str | None
    ) -> Iterator[ListingEntry]:
        tree, texts = folder_tree(self._folder), Texts(database, split)
        with tree.open(name) as file:
            header = _header_line(islice(lines(file, self._max_bytes), 20))
            below = islice(lines(file, self._max_bytes), header, None)
            rows = filter(None, (_image_row(name, line) for line in below))
            database.executemany("INSERT INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        if texts_name:
            file_of_texts = TextFile(
                partial(tree.open, texts_name), texts_name, self._texts_encoding, self._max_bytes
            )
            yield from texts.load(texts_name, json_objects(file_of_texts))
        for key, _, offset, length, size, fingerprint, reason, detail in database.execute(
            "SELECT * FROM images ORDER BY rowid"
        ):
            yield Item(
                id=id_from_text(unpacked(key)),
                location=[name, offset, length],
                fingerprint=fingerprint,
                size=size,
                split=split,
                fields=texts.fields_of(key) if texts_name else {},
                problem=Rejected(Reason(reason), unpacked(detail)) if reason else None,
            )
