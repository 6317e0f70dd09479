"""COCO's run-length encoding of a mask: the lengths of its runs of 0 and 1, down the columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint8]

_MOST_PIXELS = 500_000_000


def is_rle(value: Any) -> bool:
    return isinstance(value, dict) and "counts" in value and "size" in value


def encode_rle(mask: Mask) -> dict[str, list[int]]:
    flat = np.concatenate(([False], mask.T.ravel() > 0))
    edges = np.concatenate(([0], np.flatnonzero(flat[1:] != flat[:-1]), [mask.size]))
    return {"size": list(mask.shape), "counts": np.diff(edges).tolist()}


def decode_rle(runs: dict[str, Any]) -> Mask:
    """Raises ValueError or TypeError if the runs make no mask."""
    (height, width), counts = runs["size"], runs["counts"]
    counts = _decompress(counts) if isinstance(counts, str) else counts
    if sum(counts) != height * width or height * width > _MOST_PIXELS:
        raise ValueError("a mask's runs do not add up to its size")
    flat = np.repeat((np.arange(len(counts)) & 1).astype(np.uint8), counts)
    return np.ascontiguousarray(flat.reshape(width, height).T)


def _decompress(text: str) -> list[int]:
    """Read pycocotools' text: signed numbers in groups of five bits, from the fourth on as a difference."""
    counts: list[int] = []
    number = shift = 0
    for group in (ord(character) - 48 for character in text):
        number, shift = number | (group & 31) << shift, shift + 5
        if not group & 32:
            number -= (group >> 4 & 1) << shift
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return counts


def compress_rle(counts: list[int]) -> str:
    groups = bytearray()
    for at, count in enumerate(counts):
        number, goes_on = count - (counts[at - 2] if at > 2 else 0), True
        while goes_on:
            group, number = number & 31, number >> 5
            goes_on = number != (-1 if group & 16 else 0)
            groups.append(48 + group + 32 * goes_on)
    return groups.decode()
