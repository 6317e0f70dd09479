"""Each picture's nearest neighbours, and what they say: which are copies, and which are like no other."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from packline.core.errors import import_extra

Vectors = NDArray[np.float16]
Numbers = NDArray[np.int64]
Scores = NDArray[np.float32]

_NEIGHBOURS, _BATCH = 10, 4096
# Up to this many, every pair is compared. Beyond it, each picture is compared with those of the nearest clusters.
MOST_EXACT, _CLUSTERS_SEARCHED = 50_000, 16
_LEAST_COPY_SCORE = 0.45


class Neighbours(NamedTuple):
    """A row for each picture, nearest first. A number is -1 where there are too few."""

    numbers: NDArray[np.int32]
    similarities: Scores


def list_batches(vectors: Vectors) -> Iterator[tuple[slice, Scores]]:
    for start in range(0, len(vectors), _BATCH):
        yield slice(start, start + _BATCH), np.asarray(vectors[start : start + _BATCH], np.float32)


def _build_index(vectors: Vectors) -> Any:
    faiss, (count, length) = import_extra("faiss", "audit"), vectors.shape
    if count <= MOST_EXACT:
        index = faiss.IndexFlatIP(length)
    else:
        clusters = max(1, min(math.isqrt(count), count // 40))
        index = faiss.index_factory(length, f"IVF{clusters},SQ8", faiss.METRIC_INNER_PRODUCT)
        index.train(np.asarray(vectors[:: max(1, count // (50 * clusters))], np.float32))
        index.nprobe = _CLUSTERS_SEARCHED
    for _, batch in list_batches(vectors):
        index.add(batch)
    return index


def find_neighbours(vectors: Vectors) -> Neighbours:
    index, shape = _build_index(vectors), (len(vectors), _NEIGHBOURS)
    found = Neighbours(np.empty(shape, np.int32), np.empty(shape, np.float32))
    for rows, batch in list_batches(vectors):
        similarities, numbers = index.search(batch, _NEIGHBOURS + 1)
        # Among identical pictures, a picture's own number need not come first.
        is_own = numbers == np.arange(rows.start, rows.start + len(batch))[:, None]
        others = np.argsort(is_own, axis=1, kind="stable")[:, :_NEIGHBOURS]
        found.numbers[rows] = np.take_along_axis(numbers, others, 1)
        found.similarities[rows] = np.take_along_axis(similarities, others, 1).clip(0, 1)
    return found


def _average(found: Neighbours, first: int) -> Scores:
    counts = (found.numbers[:, first:] >= 0).sum(axis=1)
    return np.asarray(found.similarities[:, first:].sum(axis=1) / np.maximum(counts, 1), np.float32)


def rank_copies(found: Neighbours, wholes: Numbers, top: int) -> list[tuple[int, int, float]]:
    """Two photos of zebras are alike too. So a pair scores by how much closer it is than their other neighbours.

    Pictures with the same number in `wholes` are tiles of one picture, and are not paired.
    """
    usual = _average(found, 1)
    # Or a picture with many copies would have no other neighbours to stand out from.
    usual = np.minimum(usual, min(0.98, (1 + float(np.median(usual))) / 2))
    best: dict[tuple[int, int], float] = {}
    for others, similarities in zip(found.numbers.T, found.similarities.T, strict=True):
        base = (usual + usual[others]) / 2
        scores = np.where((others >= 0) & (wholes != wholes[others]), (similarities - base) / (1 - base), 0)
        for one in np.argsort(-scores, kind="stable")[: 2 * top].tolist():
            if scores[one] >= _LEAST_COPY_SCORE:
                best[min(one, int(others[one])), max(one, int(others[one]))] = float(scores[one])
    return [(*pair, best[pair]) for pair in sorted(best, key=lambda pair: (-best[pair], pair))[:top]]


def rank_outliers(found: Neighbours, top: int) -> list[tuple[int, float]]:
    """Every set has a least typical picture, so this lists a twentieth of it at most."""
    scores = 1 - _average(found, 0)
    count = min(top, math.ceil(len(scores) / 20)) * (len(scores) > 2)
    return [(one, float(scores[one])) for one in np.argsort(-scores, kind="stable")[:count].tolist()]
