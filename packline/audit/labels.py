"""Find labels that the other pictures disagree with: by a linear probe, and by the nearest neighbours' votes.

The probe is a ridge regression. Its prediction for a picture that it was not fitted to has a closed form,
so two passes over the embeddings do what cross-validation would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packline.audit.neighbours import Neighbours, Numbers, Vectors, list_batches

Matrix = NDArray[np.float64]

_RIDGE, _VOTE_WEIGHT, _VOTE_TEMPERATURE = 2.0, 1 / 3, 0.1
# Where another class leads by this much, the second probe is fitted to that one.
_CLEAR_LEAD = 0.4
# The others of a smaller class say too little about it.
FEWEST_IN_A_CLASS = 5


class Suspect(NamedTuple):
    number: int
    suggested: int
    score: float


def _predict_unseen(vectors: Vectors, classes: Numbers, weights: Matrix) -> Iterator[tuple[Numbers, Matrix]]:
    """Yield some labelled pictures at a time, with how well each class fits each. `weights` are the classes'."""

    def list_labelled() -> Iterator[tuple[Numbers, Matrix]]:
        for rows, batch in list_batches(vectors):
            chosen = np.flatnonzero(classes[rows] >= 0)
            yield rows.start + chosen, np.c_[batch[chosen], np.ones(len(chosen))]

    length = vectors.shape[1] + 1
    gram, sums = _RIDGE * np.eye(length), np.zeros((len(weights), length))
    for numbers, features in list_labelled():
        gram += (weighted := features * weights[classes[numbers], None]).T @ features
        np.add.at(sums, classes[numbers], weighted)
    inverse = np.linalg.inv(gram)
    for numbers, features in list_labelled():
        solved, own = features @ inverse, classes[numbers]
        leverage, fits = (solved * features).sum(axis=1) * weights[own], solved @ sums.T
        fits[np.arange(len(own)), own] -= leverage
        yield numbers, np.where(weights > 0, fits / (1 - leverage[:, None]), -np.inf)


def _count_votes(near: Neighbours, numbers: Numbers, classes: Numbers, class_count: int) -> Matrix:
    voted = np.where(near.numbers[numbers] >= 0, classes[near.numbers[numbers]], -1)
    shares, votes = (
        np.exp(near.similarities[numbers] / _VOTE_TEMPERATURE),
        np.zeros((len(numbers), class_count)),
    )
    np.add.at(votes, (np.arange(len(numbers))[:, None], voted), shares * (voted >= 0))
    return np.asarray(votes / shares.sum(axis=1, keepdims=True))


def rank_labels(vectors: Vectors, near: Neighbours, classes: Numbers, top: int) -> list[Suspect]:
    """`classes` has a number for each picture's class, or -1 where it has none."""
    sizes = np.bincount(classes[classes >= 0])
    is_judged = sizes >= FEWEST_IN_A_CLASS
    if is_judged.sum() < 2:
        return []
    given = np.where(is_judged[classes], classes, -1)
    # Each class counts as much as any other, or all of a rare one would be suspects.
    weights, corrected = np.where(is_judged, sizes[is_judged].mean() / np.maximum(sizes, 1), 0), given.copy()
    for numbers, fits in _predict_unseen(vectors, given, weights):
        is_clear = fits.max(axis=1) - fits[np.arange(len(numbers)), given[numbers]] > _CLEAR_LEAD
        corrected[numbers[is_clear]] = fits.argmax(axis=1)[is_clear]
    suspects: list[Suspect] = []
    for numbers, fits in _predict_unseen(vectors, corrected, weights):
        fits = (fits + _VOTE_WEIGHT * _count_votes(near, numbers, corrected, len(sizes))) / (1 + _VOTE_WEIGHT)
        own, best = fits[np.arange(len(numbers)), given[numbers]], fits.max(axis=1)
        # A label that fits badly says more than another that fits well.
        columns = numbers, fits.argmax(axis=1), (2 + best - 2 * own) / 3
        found = map(Suspect._make, zip(*(column[best > own].tolist() for column in columns), strict=True))
        suspects = sorted([*suspects, *found], key=lambda one: -one.score)[:top]
    return [one._replace(score=min(1, one.score)) for one in suspects]
