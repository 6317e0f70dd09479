"""`report.html`: one file that shows people their data. Workers gather what goes in it, as plain JSON."""

from pathlib import Path

PAGE = "report.html"
MOST_SHEETS = 8
_MOST_TILES, _MOST_TILES_A_SHEET = 96, 24
_MARK = b'<meta name="generator" content="packline">'


def tiles_for(sheets: int) -> int:
    return min(_MOST_TILES_A_SHEET, _MOST_TILES // max(sheets, 1))


def is_page(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK in file.read(256)
