"""Chinese-CLIP's raw data: `<split>_imgs.tsv` of base64 images, and `<split>_texts.jsonl`."""

import binascii
import json
import os
import re
import sqlite3
import string
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, cast

from xxhash import xxh3_128_hexdigest

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import Item, ItemWarning, ListingEntry, SkippedFile, SourceWarning
from packline.core.recipe.source import SourceSettings
from packline.core.splits import parse_split_folder
from packline.imaging.signatures import detect_image_format
from packline.sources.base import Confidence, Layout, Match
from packline.sources.builder import DatasetBuilder
from packline.sources.layouts.table.csv_file import plain_name
from packline.sources.layouts.tsv.texts import SCHEMA as TEXTS_SCHEMA
from packline.sources.layouts.tsv.texts import Texts, number_key
from packline.sources.lines import Line, TextFile, bad_line, long_line, read_json_objects
from packline.sources.names import id_from_text, split_from
from packline.sources.probe import SourceProbe
from packline.sources.unused_files import list_unused
from packline.storage.scratch import from_blob, open_scratch, to_blob
from packline.storage.trees.base import Location, is_junk
from packline.storage.trees.disk import DiskTree
from packline.storage.trees.roots import folder_tree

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


def _encode(line: Line) -> bytes:
    return (line.text or "").encode("utf-8", "surrogateescape")


def _split_cells(line: bytes) -> tuple[bytes, bytes] | None:
    """A line's id, and its base64 without padding."""
    for separator in _SEPARATORS:
        if found := separator.search(line, 0, _ID_BYTES):
            id = line[: found.start()].removeprefix(b"\xef\xbb\xbf").strip(b' "')
            return id, line[found.end() :].strip(b' \t\r\n",;').rstrip(b"=")
    return None


def _find_header(first_lines: Iterable[Line]) -> int:
    """The number of the line that names the columns, or 0: most of these files have none."""
    for line in first_lines:
        cells = _split_cells(_encode(line))
        if cells and plain_name(cells[0].decode("latin-1")) in ("id", "imageid", "imgid"):
            return line.number if len(cells[1]) < _SHORTEST_IMAGE else 0
        if line.text is None or (cells and len(cells[1]) >= _SHORTEST_IMAGE and b" " not in cells[1]):
            break
    return 0


def _parse_line(name: str, line: Line) -> tuple[Any, ...] | None:
    """A row of the images table, or None for an empty row."""
    id, encoded, problem = f"{name}:{line.number}", b"", None
    if line.text is None:
        problem = long_line(name, line.number)
    elif len(line.text) < _ID_BYTES and not line.text.strip(' \t\n",;'):
        return None
    elif not (cells := _split_cells(_encode(line))) or not cells[0]:
        problem = bad_line(name, line.number, "is not an id, a tab and base64")
    else:
        id, encoded = cells[0].decode("utf-8", "surrogateescape"), cells[1]
        if not encoded:
            problem = Rejected(Reason.EMPTY, f"line {line.number} of {name} has no image")
        elif len(encoded) % 4 == 1 or encoded.translate(None, _ALPHABETS):
            problem = bad_line(name, line.number, "is cut off or is not base64")
    place = (line.span.start, len(line.span), len(encoded) * 3 // 4, xxh3_128_hexdigest(encoded))
    fault = (problem.reason.value, to_blob(problem.detail)) if problem else ("", b"")
    return to_blob(id), number_key(id), *place, *fault


def _files_ending(path: Location, ending: str) -> list[str]:
    if not path.is_dir():
        return [path.name] if path.name.endswith(ending) else []
    names = (file.name for file in path.glob(f"*{ending}") if not is_junk(file.name))
    return sorted(os.fsencode(name).decode("utf-8", "surrogateescape") for name in names)


def _holds_images(path: Location) -> bool:
    """Whether one of its first lines is an id and the start of an image in base64."""
    with suppress(OSError), path.open("rb") as file:
        for line in file.read(_SNIFFED_BYTES).replace(b"\0", b"").splitlines()[:20]:
            start = (_split_cells(line) or (b"", b""))[1][:_SNIFFED_LETTERS]
            is_base64 = len(start) == _SNIFFED_LETTERS and not start.translate(None, _ALPHABETS)
            if is_base64 and detect_image_format(binascii.a2b_base64(start.translate(_TO_STANDARD))):
                return True
    return False


def _find_image_files(path: Location) -> list[str]:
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


class TsvLayout(Layout):
    fills_folder = False

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        super().__init__(path, settings)
        self._heads: dict[str, bytes] = {}

    @classmethod
    def detect(cls, probe: SourceProbe) -> Match | None:
        files = _find_image_files(probe.path)
        return Match(Confidence.DESCRIPTION, f"{files[0]} holds images in base64") if files else None

    def scan(self, dataset: DatasetBuilder) -> Iterator[ListingEntry]:
        splits: dict[str, str] = {}
        for name in _find_image_files(self.path):
            split = _split_of(name)
            if split is None:
                raise UsageError(f"{name} names no split in Latin letters: rename it, as in train{_IMAGES}.")
            if splits.setdefault(split, name) != name:
                raise UsageError(f"{splits[split]} and {name} are both the {split} split: rename one.")
        if not splits:
            raise UsageError(
                f"{self.path} is no TSV of ids and base64 images, and holds none: try source.kind auto."
            )
        texts = {split_from(name.removesuffix(_TEXTS)): name for name in _files_ending(self.root(), _TEXTS)}
        used = {*splits.values(), *texts.values()}
        for split, name in splits.items():
            with open_scratch(_SCHEMA + TEXTS_SCHEMA) as database:
                yield from self._scan_split(database, split, name, texts.pop(split, None))
        if self.path.is_dir():
            for name in texts.values():
                yield SourceWarning(f"{name} is left out: there is no {name.removesuffix(_TEXTS)}{_IMAGES}.")
            tree, advice = dataset.tree, "give their folder as the source"
            for other in list_unused(
                tree, used.__contains__, "Images beside the TSV files are left out", advice
            ):
                if isinstance(other, SkippedFile):
                    yield ItemWarning(other.path, other.why, other.advice)

    def read(self, location: Any, fingerprint: str) -> bytes:
        name, offset, length = location
        tree = cast(DiskTree, self.tree())
        if name not in self._heads:
            self._heads[name] = tree.part(name, 0, 4)
        data, encoding = tree.part(name, offset, length), json.detect_encoding(self._heads[name])
        if not encoding.startswith("utf-8"):  # the file's BOM gives the byte order
            data = (self._heads[name][: len("".encode(encoding))] + data).decode(encoding, "replace").encode()
        cells = _split_cells(data)
        if cells is None or xxh3_128_hexdigest(cells[1]) != fingerprint:
            raise Rejected(Reason.MISSING, f"{name} has changed since it was listed")
        return binascii.a2b_base64(cells[1].translate(_TO_STANDARD) + b"==")

    def _scan_split(
        self, database: sqlite3.Connection, split: str, name: str, texts_name: str | None
    ) -> Iterator[ListingEntry]:
        tree, texts = folder_tree(self.root()), Texts(database, split)
        file = TextFile(partial(tree.open, name), name, None, self.settings.max_bytes)
        below = islice(file.lines(), _find_header(islice(file.lines(), 20)), None)
        rows = filter(None, (_parse_line(name, line) for line in below))
        database.executemany("INSERT INTO images VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
        if texts_name:
            file_of_texts = TextFile(
                partial(tree.open, texts_name), texts_name, self.settings.encoding, self.settings.max_bytes
            )
            yield from texts.load(texts_name, read_json_objects(file_of_texts))
        for key, _, offset, length, size, fingerprint, reason, detail in database.execute(
            "SELECT * FROM images ORDER BY rowid"
        ):
            yield Item(
                id=id_from_text(from_blob(key)),
                location=[name, offset, length],
                fingerprint=fingerprint,
                size=size,
                split=split,
                fields=texts.read_fields(key) if texts_name else {},
                problem=Rejected(Reason(reason), from_blob(detail)) if reason else None,
            )
