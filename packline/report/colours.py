"""A colour for each class, the same wherever it is drawn."""

import functools
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

_COUNT = 1024
# Black text has to be legible on each, and it has to stand out from a grey photo.
_LEAST_LUMA, _LEAST_CHROMA = 95, 70
_LUMA = np.array([0.299, 0.587, 0.114])
# About how well the eye tells steps of red, green and blue apart.
_WEIGHTS = np.array([3, 4, 2], np.float32)


@functools.cache
def _make_palette(count: int) -> list[str]:
    """Each colour is the one that is furthest from all before it."""
    grid = (np.indices((16, 16, 16)).reshape(3, -1).T * 17).astype(np.float32)
    grid = grid[(grid @ _LUMA >= _LEAST_LUMA) & (np.ptp(grid, axis=1) >= _LEAST_CHROMA)]
    distances, palette = np.square(grid - np.array([0, 0, 255])) @ _WEIGHTS, []
    for number in range(count):
        colour = grid[distances.argmax()]
        own = np.square(grid - colour) @ _WEIGHTS
        distances = np.minimum(distances, own) if number else own
        palette.append("#" + bytes(colour.astype(np.uint8)).hex())
    return palette


class ClassColours:
    """Goes by a class's place among the output's classes, each given as its label and its name."""

    def __init__(self, classes: Iterable[Sequence[Any]]) -> None:
        self.names = {entry[0]: entry[1] for entry in classes}
        self._places = {name: place for place, name in enumerate(dict.fromkeys(self.names.values()))}

    def __getitem__(self, name: str) -> str:
        """A class that is known only by its number comes after the named ones."""
        if (place := self._places.get(name)) is None:
            place = len(self._places) + (
                int(name[:9]) if name.isdecimal() else zlib.crc32(ascii(name).encode())
            )
        return _make_palette(128 if place % _COUNT < 128 else _COUNT)[place % _COUNT]
