"""What the charts count: sizes, shapes, classes and objects."""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Any

from packline.core.messages import shorten_text

_EDGES = (32, 64, 128, 256, 512, 1024, 2048)
_SIZES = (
    f"under {_EDGES[0]}",
    *(f"{low} to {high - 1}" for low, high in itertools.pairwise(_EDGES)),
    "2048 and up",
)
_RATIOS = (0.5, 0.7, 0.95, 1.05, 1.42, 2.0)
_SHAPES = ("taller than 1:2", "about 2:3", "about 3:4", "square", "about 4:3", "3:2 to 2:1", "2:1 and wider")
_OBJECT_EDGES = (8, 32, 96, 256)
_OBJECT_SIZES = ("under 8", "8 to 31", "32 to 95", "96 to 255", "256 and up")
# A label that is different for each record would take memory without end.
_MOST_CLASSES = 25_000


class Tally:
    def __init__(self) -> None:
        self._sizes, self._shapes = dict.fromkeys(_SIZES, 0), dict.fromkeys(_SHAPES, 0)
        self._classes: Counter[Any] = Counter()
        self._objects = dict.fromkeys(_OBJECT_SIZES, 0)

    def add_boxes(self, boxes: Iterable[list[float]], count: int = 1) -> None:
        for _, _, width, height in boxes:
            self._objects[_OBJECT_SIZES[bisect.bisect(_OBJECT_EDGES, abs(width * height) ** 0.5)]] += count

    def add_size(self, width: int, height: int, count: int = 1) -> None:
        if width and height:
            self._sizes[_SIZES[bisect.bisect(_EDGES, min(width, height))]] += count
            self._shapes[_SHAPES[bisect.bisect(_RATIOS, width / height)]] += count

    def add_classes(self, names: Iterable[Any], count: int = 1) -> None:
        for name in names:
            has_room = name in self._classes or len(self._classes) < _MOST_CLASSES
            self._classes[name if has_room else "(others)"] += count

    def counts(self) -> dict[str, dict[str, int]]:
        classes: Counter[str] = Counter()
        for name, count in self._classes.items():
            classes[shorten_text(name, 40)] += count
        return {
            "sizes": self._sizes,
            "shapes": self._shapes,
            "classes": dict(classes),
            "objects": self._objects,
        }
