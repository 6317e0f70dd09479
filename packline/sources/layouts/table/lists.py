"""A table with no header. Each line has a path or a URL, and then a label, a class or a text."""

import csv
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from packline.core.errors import Rejected, UsageError
from packline.core.links import URL_FIELD, is_web_url
from packline.imaging.signatures import IMAGE_SUFFIXES
from packline.sources.layouts.table.csv_file import find_header, plain_name
from packline.sources.layouts.table.options import TextTableOptions
from packline.sources.layouts.table.rows import Row, Table, list_key_columns
from packline.sources.lines import TextFile, bad_line, long_line
from packline.sources.names import plain_int
from packline.sources.sniffing import has_image_suffix
from packline.storage.trees.base import suffix_of

# Flickr numbers an image's captions, as in `1.jpg#0`.
_LINE = re.compile(rf'(?is)"?([^\t]+?\.(?:{"|".join(IMAGE_SUFFIXES)}))(?:#\d+)?"?(?:( *[\t,;|]| )(.*))?')
_NUMBERS = re.compile(r"-?[\d.]+([,;|\s]+-?[\d.]+(?=[,;|\s]|$))+($|[,;\t]|\s\S+$)")
_URL_CELL = re.compile(r'(?i)(^|\t) *"?https?://')
_LINES_TO_PROBE = 100

# A line's path, its separator, the rest, and how often the separator is in that.
_Cells = tuple[str, str, str, int]


def _find_url_separator(file: TextFile) -> str | None:
    """Return None for a list of paths, and "" for URLs alone. A URL may hold any sign, so all lines must agree."""
    texts = ((line.text or "").strip() for line in islice(file.lines(), _LINES_TO_PROBE))
    lines = [text for text in texts if text.strip(",;") and not text.startswith("#")]
    urls = [text for text in lines if _URL_CELL.search(text)]
    if not urls or 2 * len(urls) < len(lines):
        return None
    if any("\t" in text for text in urls):
        return "\t"
    has_spaces = 2 * sum(" " in text for text in urls) > len(urls)

    def count_images(separator: str) -> int:
        return sum(has_image_suffix(_split_cells(text, separator)[0]) for text in urls)

    for sign in (one for one in ",;|" if all(len(_split_cells(text, one)) > 1 for text in urls)):
        is_likely = has_spaces or suffix_of(file.name) in ("csv", "tsv") or count_images(sign) == len(urls)
        if is_likely and count_images(sign) >= count_images(" "):
            return sign
    return " " if has_spaces else ""


def _split_cells(text: str, separator: str) -> list[str]:
    if separator in ("", " "):
        return [cell.strip().strip('"') for cell in text.split(" ", len(separator))]
    with suppress(csv.Error):
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    return text.split(separator)


def _split_url_line(text: str, separator: str) -> _Cells:
    """Conceptual Captions has the text before the URL."""
    cells = [cell.strip() for cell in _split_cells(text, separator)]
    url = cells.pop(next((at for at, cell in enumerate(cells) if is_web_url(cell)), 0))
    rest = list(filter(None, cells))
    return url, separator, separator.join(rest), max(0, len(rest) - 1)


def _split_lines(file: TextFile) -> Iterator[tuple[int, _Cells | Rejected]]:
    url_separator = _find_url_separator(file)
    for line in file.lines():
        if line.is_garbled:
            raise UsageError(f"Line {line.number} of {file.name} {file.encoding_fault}.")
        if line.text is None:
            yield line.number, long_line(file.name, line.number)
        elif not (text := line.text.strip()).strip(",;"):
            continue
        elif url_separator is not None:
            if not text.startswith("#") or "\thttp" in text:
                yield line.number, _split_url_line(text, url_separator)
        elif found := _LINE.fullmatch(text):
            path, separator, rest = (one.strip(" ") for one in found.groups(""))
            if separator and re.fullmatch(r'"([^"]|"")*"', rest):
                yield line.number, (path, separator, rest[1:-1].replace('""', '"'), 0)
            else:
                rest = rest.strip().rstrip(separator)
                yield line.number, (path, separator, rest, rest.count(separator) if separator else 0)
        elif not text.startswith("#"):
            yield line.number, bad_line(file.name, line.number, "does not start with an image's path")


def is_list(file: TextFile, options: TextTableOptions) -> bool:
    wanted = list_key_columns(options)
    if options.column or options.parts or find_header(file, lambda cell: plain_name(cell) in wanted):
        return False
    first = [cells for _, cells in islice(_split_lines(file), _LINES_TO_PROBE)]
    # A first line that names no image is a header.
    if not first or isinstance(first[0], Rejected):
        return False
    return _find_url_separator(file) is None or ":" in first[0][0]


def read_list(file: TextFile) -> Table:
    column, key = _choose_column(file), "path" if _find_url_separator(file) is None else URL_FIELD

    def rows() -> Iterator[Row]:
        for number, cells in _split_lines(file):
            if isinstance(cells, Rejected):
                yield number, cells
            elif not column:
                yield number, {key: cells[0]}
            elif not cells[2]:
                yield number, bad_line(file.name, number, "has nothing after its path")
            elif column == "label" and plain_int(cells[2]) is None:
                yield number, bad_line(file.name, number, "has no whole number as its label")
            else:
                yield number, {key: cells[0], column: int(cells[2]) if column == "label" else cells[2]}

    return Table(key, {key, column} - {""}, rows, has_header=False)


def _choose_column(file: TextFile) -> str:
    """Whole numbers are labels. Short texts that recur are classes, and any others are captions."""
    count = whole = several = words = tabs = 0
    texts, further = set[int](), set[int]()
    for _, cells in _split_lines(file):
        if not isinstance(cells, Rejected) and (rest := cells[2]):
            count, words, tabs = count + 1, words + len(rest.split()), tabs + (cells[1] == "\t")
            whole, several = whole + (plain_int(rest) is not None), several + bool(_NUMBERS.match(rest))
            further.add(cells[3])
            texts.update([hash(rest)] * (len(texts) < 1_000_000))
    recurs = 2 * len(texts) <= count and words <= 3 * count
    # After a tab, numbers that do not recur are the text in the picture.
    if 2 * whole > count and (recurs or not tabs or count < 20):
        return "label"
    if 2 * several > count or (count > 1 and len(further) == 1 and 0 not in further):
        raise UsageError(
            f"{file.name} has several numbers or cells after each path, and no header says what they are: "
            "add one, such as path,xmin,ymin,xmax,ymax,class."
        )
    return "" if not count else "class" if recurs or (words == count and not tabs) else "text"
