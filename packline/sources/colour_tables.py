"""The files that give each class of colour-coded label maps its name and its colour."""

import re

from packline.core.errors import Rejected
from packline.core.text import open_text
from packline.storage.trees.base import Tree

Colour = tuple[int, int, int]

_LEVELS = r'[ \t,;"]+'.join(rf"(?P<{name}>\d{{1,3}})(?:\.0+)?" for name in ("red", "green", "blue"))
# Those of CVAT, of CamVid, and of many datasets on Kaggle.
COLOUR_TABLES = {
    "labelmap.txt": re.compile(rf"(?P<name>[^#:][^:]*):\s*{_LEVELS}"),
    "label_colors.txt": re.compile(rf"{_LEVELS}\s+(?P<name>.+)"),
    "class_dict.csv": re.compile(rf'"?(?P<name>[^,;"]+)"?[,;][\s"]*{_LEVELS}'),
}


def read_colour_table(tree: Tree, encoding: str | None) -> dict[Colour, str]:
    """Return each colour's name, in the order of the labels. It is empty if the source has no such file."""
    for path, pattern in COLOUR_TABLES.items():
        try:
            with tree.open(path) as file, open_text(file, path, encoding) as text:
                rows = filter(None, map(pattern.match, map(str.strip, text.read(1 << 22).split("\n"))))
                return {
                    (int(row["red"]), int(row["green"]), int(row["blue"])): row["name"].strip()
                    for row in rows
                }
        except Rejected:
            continue
    return {}
