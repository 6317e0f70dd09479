"""Find labels that a linear probe, fitted to all the other pictures, disagrees with.

The probe is a ridge regression. Its prediction for a picture that it was not fitted to has a closed form,
so two passes over the embeddings do what cross-validation would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packline.audit.neighbours import Numbers, Vectors, list_batches

_RIDGE = 3.0
# The others of a smaller class say too little about it.
FEWEST_IN_A_CLASS = 5


class Suspect(NamedTuple):
    number: int
    suggested: int
    score: float


def rank_labels(vectors: Vectors, classes: Numbers, top: int) -> list[Suspect]:
    """`classes` has a number for each picture's class, or -1 where it has none."""
    sizes = np.bincount(classes[classes >= 0])
    is_judged = sizes >= FEWEST_IN_A_CLASS
    if is_judged.sum() < 2:
        return []
    # Each class counts as much as any other, or all of a rare one would be suspects.
    weights = np.where(is_judged, sizes[is_judged].mean() / np.maximum(sizes, 1), 0)

    def list_labelled() -> Iterator[tuple[Numbers, Numbers, NDArray[np.float64]]]:
        for rows, batch in list_batches(vectors):
            chosen = np.flatnonzero((classes[rows] >= 0) & is_judged[classes[rows]])
            yield rows.start + chosen, classes[rows][chosen], np.c_[batch[chosen], np.ones(len(chosen))]

    length = vectors.shape[1] + 1
    gram, sums = _RIDGE * np.eye(length), np.zeros((len(sizes), length))
    for _, own, features in list_labelled():
        gram += (weighted := features * weights[own, None]).T @ features
        np.add.at(sums, own, weighted)
    inverse, suspects = np.linalg.inv(gram), list[Suspect]()
    for numbers, own, features in list_labelled():
        solved, rows = features @ inverse, np.arange(len(own))
        leverage, predicted = (solved * features).sum(axis=1) * weights[own], solved @ sums.T
        given = (predicted[rows, own] - leverage) / (1 - leverage)
        predicted[:, ~is_judged] = predicted[rows, own] = -np.inf
        best = predicted.max(axis=1) / (1 - leverage)
        # A label that fits badly says more than another that fits well.
        scores = ((2 + best - 2 * given) / 3).clip(0, 1)
        found = zip(
            *(one[best > given].tolist() for one in (numbers, predicted.argmax(axis=1), scores)), strict=True
        )
        suspects = sorted([*suspects, *map(Suspect._make, found)], key=lambda one: -one.score)[:top]
    return suspects
