"""Find a file that plainly labels a folder's pictures, and that nothing has read."""

import csv
import posixpath
import re
from contextlib import suppress
from itertools import islice

from packline.core.errors import Rejected
from packline.core.items import SkippedFile
from packline.sources.builder import DatasetBuilder
from packline.sources.sniffing import ANNOTATIONS, has_image_suffix
from packline.sources.unused_files import describe_unused
from packline.storage.trees.base import stem_of

_FILES_OF_A_KIND, _HEAD_BYTES, _MOST_LINES = 20, 1 << 16, 50
_ONLY_LABELS = ("mat", "pts", "cls", "caption", "geojson")
_LABEL_WORDS = re.compile(
    r'(?i)["<](shapes|points|polygon|b?box|boxes|bbox|objects?|labels?|regions|annotations?|class|category)\w*[">\s]'
)
_NUMBER_ROW = re.compile(r"(?m)^\s*(\S+[ \t,]+)?(-?\d[\d.e+-]*[ \t,]+){3,}-?\d")
_ID_COLUMN = re.compile(r"(?i)(image|img|file)[ _-]?(id|name|path)?s?|id|name|path|\w+_id")
_CREDITS = re.compile(r"(?i)licen[cs]e|credit|attribution|author")
_TOKEN = re.compile(r"""[^\s"',;<>=|#]+""")


def has_number_rows(text: str) -> bool:
    """Whether it starts like a file of boxes, as those of YOLO, KITTI and DOTA do."""
    return bool(_NUMBER_ROW.match(text))


def find_unread_labels(dataset: DatasetBuilder, *, has_labels: bool) -> str | None:
    """If the pictures have labels already, a list of them is likely to repeat those."""
    for suffix in sorted(ANNOTATIONS):
        unused = (file.path for file in dataset.files.of_kind(f".{suffix}", unused_only=True))
        for path in islice(unused, _FILES_OF_A_KIND):
            if not isinstance(describe_unused(path), SkippedFile):
                continue
            text = _read_start(dataset, path)
            if not (text.strip() or has_labels) and suffix in (
                "json",
                "xml",
                "csv",
            ):  # as a failed export leaves
                return path
            if dataset.files.named(posixpath.basename(stem_of(path))):
                if suffix in _ONLY_LABELS or _LABEL_WORDS.search(text) or _NUMBER_ROW.search(text):
                    return path
            elif (not has_labels or _LABEL_WORDS.search(text)) and _lists_pictures(dataset, path, text):
                return path
    return None


def _read_start(dataset: DatasetBuilder, path: str) -> str:
    """Enough to find names and ASCII words, in any encoding."""
    with suppress(Rejected), dataset.tree.open(path) as file:
        return file.read(_HEAD_BYTES).replace(b"\0", b"").decode("utf-8", "replace")
    return ""


def list_named_pictures(path: str, text: str) -> list[str]:
    """Return the paths or ids of pictures in the first rows of a file. A row that has none gives ""."""
    lines = text.splitlines()[:_MOST_LINES]
    if not lines or _CREDITS.search(path if path.endswith((".json", ".xml")) else f"{path} {lines[0][:300]}"):
        return []
    if path.endswith((".json", ".jsonl", ".xml")):
        names = [*islice(filter(has_image_suffix, re.findall(r'[^"<>\n]+', text)), _MOST_LINES)]
    elif ids := _read_id_column(lines):
        names = ids
    else:
        # A row of nothing but a name is no label. A short id, such as 7, may be any count.
        rows = [cells for line in lines if len(cells := _TOKEN.findall(line)) > 1 and not _is_one_name(line)]
        names = [next(filter(has_image_suffix, cells), cells[0] * (len(cells[0]) > 4)) for cells in rows]
    return [name.replace("\\", "/") for name in names]


def _read_id_column(lines: list[str]) -> list[str]:
    """Under a header, a row names its picture by a path in any cell, or else by its id."""
    for number, line in enumerate(lines):
        separator = max(",;\t| ", key=lambda one: (one != " " and line.count(one), one == " "))
        header = [cell.strip("\"' \ufeff") for cell in line.strip().split(separator)]
        columns = [at for at, cell in enumerate(header) if _ID_COLUMN.fullmatch(cell)]
        if columns and len(header) > 1 and not any(map(has_image_suffix, header)):
            at = next((at for at in columns if re.match("(?i)im|file", header[at])), columns[0])
            with suppress(csv.Error):
                rows = list(csv.reader(lines[number + 1 :], delimiter=separator, skipinitialspace=True))
                cells = ([cell.strip() for cell in row] for row in rows if len(row) > at)
                return [next(filter(has_image_suffix, own), own[at]) for own in cells]
    return []


def _is_one_name(line: str) -> bool:
    return has_image_suffix(line.strip()) and len(re.findall(r"\.[A-Za-z]|[,;\t|]", line)) == 1


def _lists_pictures(dataset: DatasetBuilder, path: str, text: str) -> bool:
    names = list_named_pictures(path, text)
    found = sum(bool(name and dataset.files.named(name)) for name in names)
    return found > 0 and 3 * found >= len(names)
