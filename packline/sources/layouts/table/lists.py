"""A table with no header. Each line has a path, and then a label, a class or a text."""

import re
from collections.abc import Iterator
from itertools import islice

from packline.core.errors import Rejected, UsageError
from packline.imaging.signatures import IMAGE_SUFFIXES
from packline.sources.layouts.table.csv_file import find_header, plain_name
from packline.sources.layouts.table.options import TextTableOptions
from packline.sources.layouts.table.rows import Row, Table, list_key_columns
from packline.sources.lines import TextFile, bad_line, long_line
from packline.sources.names import plain_int

# Flickr numbers an image's captions, as in `1.jpg#0`.
_LINE = re.compile(rf'(?is)"?([^\t]+?\.(?:{"|".join(IMAGE_SUFFIXES)}))(?:#\d+)?"?(?:( *[\t,;|]| )(.*))?')
_NUMBERS = re.compile(r"-?[\d.]+([,;|\s]+-?[\d.]+(?=[,;|\s]|$))+($|[,;\t]|\s\S+$)")
_LINES_TO_PROBE = 100

# A line's path, its separator, the rest, and how often the separator is in that.
_Cells = tuple[str, str, str, int]


def _split_lines(file: TextFile) -> Iterator[tuple[int, _Cells | Rejected]]:
    for line in file.lines():
        if line.is_garbled:
            raise UsageError(f"Line {line.number} of {file.name} {file.encoding_fault}.")
        if line.text is None:
            yield line.number, long_line(file.name, line.number)
        elif found := _LINE.fullmatch(text := line.text.strip()):
            path, separator, rest = (one.strip(" ") for one in found.groups(""))
            if separator and re.fullmatch(r'"([^"]|"")*"', rest):
                yield line.number, (path, separator, rest[1:-1].replace('""', '"'), 0)
            else:
                rest = rest.strip().rstrip(separator)
                yield line.number, (path, separator, rest, rest.count(separator) if separator else 0)
        elif text.strip(",;") and not text.startswith("#"):
            yield line.number, bad_line(file.name, line.number, "does not start with an image's path")


def is_list(file: TextFile, options: TextTableOptions) -> bool:
    wanted = list_key_columns(options)
    if options.column or options.parts or find_header(file, lambda cell: plain_name(cell) in wanted):
        return False
    first = [cells for _, cells in islice(_split_lines(file), _LINES_TO_PROBE)]
    # A first line that names no image is a header.
    return bool(first) and not isinstance(first[0], Rejected)


def read_list(file: TextFile) -> Table:
    column = _choose_column(file)

    def rows() -> Iterator[Row]:
        for number, cells in _split_lines(file):
            if isinstance(cells, Rejected):
                yield number, cells
            elif not column:
                yield number, {"path": cells[0]}
            elif not cells[2]:
                yield number, bad_line(file.name, number, "has nothing after its path")
            elif column == "label" and plain_int(cells[2]) is None:
                yield number, bad_line(file.name, number, "has no whole number as its label")
            else:
                yield number, {"path": cells[0], column: int(cells[2]) if column == "label" else cells[2]}

    return Table("path", {"path", column} - {""}, rows, has_header=False)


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
