"""Group pictures that are the same. Only neighbours in a sorted list are compared, so no input makes it quadratic."""

import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from packline.dataset.duplicates.similarity import (
    TEMPLATES,
    Thumbnails,
    are_alike,
    compute_hashes,
    turn_alike,
)
from packline.imaging.thumbnails import EDGE

Numbers = NDArray[np.int64]
# The hash of a file's bytes in hex, its width and height, and its thumbnail where it has one.
Picture = tuple[str, int, int, bytes | None]

_BATCH = 10_000
_THUMBNAIL_BYTES = EDGE * EDGE * 3
# The hashes are sorted this many times, each with their bits in another order. Near copies differ in few bits,
# so in some order those come late, and the two end up side by side.
_PERMUTATIONS, _NEIGHBOURS, _MAX_HAMMING_DISTANCE = 12, 3, 8
_BITS_OF_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(np.uint64)


@dataclass(frozen=True)
class Groups:
    """For each picture, the number of the first with the same bytes, and of the first in its group."""

    same_file: Numbers
    same_picture: Numbers


def group(pictures: Iterable[Picture], scratch: Path) -> Groups:
    with tempfile.TemporaryFile(dir=scratch) as file:
        parts, rest = [], iter(pictures)
        while batch := list(itertools.islice(rest, _BATCH)):
            contents, widths, heights, small = zip(*batch, strict=True)
            file.write(data := b"".join(one or bytes(_THUMBNAIL_BYTES) for one in small))
            content = np.frombuffer(bytes.fromhex("".join(contents)), "V16")
            sizes = np.array([widths, heights], np.float32).T
            parts.append(
                (content, sizes, *compute_hashes(np.frombuffer(data, np.uint8).reshape(-1, EDGE, EDGE, 3)))
            )
        if not parts:
            return Groups(np.zeros(0, np.int64), np.zeros(0, np.int64))
        file.flush()
        content, sizes, codes, has_detail = map(np.concatenate, zip(*parts, strict=True))
        parts.clear()
        thumbnails = np.memmap(file, np.uint8, "r", shape=(len(codes), EDGE, EDGE, 3))
        _, firsts, kinds = np.unique(content, return_index=True, return_inverse=True)
        same_file = firsts[kinds]
        leaders, distinct = same_file.copy(), firsts[has_detail[firsts]]
        for ones, others in _find_close_pairs(codes[distinct]):
            ones, others = distinct[ones], distinct[others]
            apart = (leaders[ones] != leaders[others]) & _have_same_aspect(sizes[ones], sizes[others])
            _join(leaders, *_keep_alike(thumbnails, ones[apart], others[apart]))
    return Groups(same_file, leaders)


def group_turned(pictures: Callable[[], Iterable[Picture]], scratch: Path) -> Numbers:
    """For each picture, the number of the first that is the same, or is its mirror image or quarter turn."""
    leaders = group(pictures(), scratch).same_picture
    for template in range(TEMPLATES):
        join_groups(leaders, group(_turn(pictures(), template), scratch).same_picture)
    return leaders


def join_groups(leaders: Numbers, others: Numbers | list[int]) -> None:
    """Put each picture in one group with the other one that is given for it."""
    _join(leaders, np.arange(len(leaders)), np.asarray(others, np.int64))


def _turn(pictures: Iterable[Picture], template: int) -> Iterator[Picture]:
    rest = iter(pictures)
    while batch := list(itertools.islice(rest, _BATCH)):
        data = b"".join(one[3] or bytes(_THUMBNAIL_BYTES) for one in batch)
        turned, swapped = turn_alike(np.frombuffer(data, np.uint8).reshape(-1, EDGE, EDGE, 3), template)
        for (content, width, height, _), small, is_swapped in zip(
            batch, turned, swapped.tolist(), strict=True
        ):
            yield content, height if is_swapped else width, width if is_swapped else height, small.tobytes()


def _find_close_pairs(codes: NDArray[np.uint64]) -> Iterator[tuple[Numbers, Numbers]]:
    random, columns = np.random.RandomState(0), codes.view(np.uint8).reshape(-1, 8).T.copy()
    for _ in range(_PERMUTATIONS):
        places = np.uint64(1) << random.permutation(64).astype(np.uint64).reshape(8, 8)
        shuffled = np.zeros_like(codes)
        for column, to in zip(columns, places, strict=True):
            shuffled |= (_BITS_OF_BYTES @ to)[column]
        order = np.argsort(shuffled, kind="stable")
        shuffled = shuffled[order]
        for gap in range(1, _NEIGHBOURS + 1):
            close = np.flatnonzero(_have_few_bits(shuffled[gap:] ^ shuffled[:-gap]))
            yield order[close], order[close + gap]


def _have_few_bits(values: NDArray[np.uint64]) -> NDArray[np.bool_]:
    for _ in range(_MAX_HAMMING_DISTANCE):
        values &= values - np.uint64(1)  # clears the lowest
    few: NDArray[np.bool_] = values == 0
    return few


def _have_same_aspect(ones: NDArray[np.float32], others: NDArray[np.float32]) -> NDArray[np.bool_]:
    """Resizing rounds each edge to a whole pixel."""
    ratio = ones[:, 0] * others[:, 1] / (ones[:, 1] * others[:, 0])
    same: NDArray[np.bool_] = np.abs(np.log(ratio)) <= 0.01 + 2 / np.minimum(ones, others).min(axis=1)
    return same


def _keep_alike(thumbnails: Thumbnails, ones: Numbers, others: Numbers) -> tuple[Numbers, Numbers]:
    alike = np.zeros(len(ones), bool)
    for part in (slice(start, start + _BATCH) for start in range(0, len(ones), _BATCH)):
        alike[part] = are_alike(thumbnails[ones[part]], thumbnails[others[part]])
    return ones[alike], others[alike]


def _join(leaders: Numbers, ones: Numbers, others: Numbers) -> None:
    """Union-find on whole arrays. Before and after, each picture points straight at its group's first."""
    while (apart := leaders[ones] != leaders[others]).any():
        ones, others = leaders[ones[apart]], leaders[others[apart]]
        np.minimum.at(leaders, np.maximum(ones, others), np.minimum(ones, others))
        while not np.array_equal(shorter := leaders[leaders], leaders):
            leaders[:] = shorter
