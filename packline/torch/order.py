"""The order of an epoch's records, and its batches. It needs no torch, and no record is read."""

import heapq
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from packline.core.errors import UsageError

Positions = NDArray[np.int64]

_WIDEST_WINDOW = 8


def window_for(shards: int) -> int:
    """How many shards are mixed at a time. It is not the cache's to say, or the order would depend on that."""
    return min(_WIDEST_WINDOW, max(2, shards // 8))


def shuffled(count: int, seed: int, epoch: int, shards: Sequence[int], window: int) -> Positions:
    """With a window, the shards come in a random order, and each one's records are spread over so many turns."""
    # NumPy promises that this generator, unlike its newer one, gives the same numbers in every version.
    dice = np.random.RandomState([seed % 2**32, seed >> 32 & 0xFFFFFFFF, epoch])
    if not window:
        return dice.permutation(count)
    turns = np.repeat(dice.permutation(len(shards)), shards)
    return np.argsort(turns + window * dice.random_sample(count), kind="stable")


class Batches:
    """Cuts an order into global batches, and each of those among the ranks."""

    def __init__(
        self, order: Positions, shapes: Positions | None, batch_size: int, ranks: int, drop_last: bool
    ) -> None:
        """With `shapes`, which has a number for each record, a rank's batch has just one of them."""
        self._shapes, self._batch_size, self._ranks = shapes, batch_size, ranks
        self._whole, self._drop_last = batch_size * ranks, drop_last
        self.order = order if shapes is None else _by_shape(order, shapes, self._whole)

    def ends(self, start: int) -> list[int]:
        """Where in the order each step ends, for an epoch that goes on from `start`."""
        ends: list[int] = []
        at = start
        while at < len(self.order):
            length = len(self._runs(at, at + self._whole)[0]) if self._shapes is not None else self._whole
            length = min(length, len(self.order) - at)
            if length < self._whole and self._drop_last:
                break
            at += length
            # Too few for every rank to get one, so they join those before them.
            if length < self._ranks and ends:
                ends.pop()
            ends.append(at)
        return ends

    def _runs(self, start: int, stop: int) -> list[Positions]:
        records = self.order[start:stop]
        if self._shapes is None:
            return [records]
        return np.split(records, np.flatnonzero(np.diff(self._shapes[records])) + 1)

    def count_steps(self, records: Sequence[Positions]) -> int:
        pieces = sum(math.ceil(len(run) / self._batch_size) for run in records)
        return min(math.ceil(pieces / self._ranks), sum(map(len, records)) // self._ranks)

    def of_rank(self, rank: int, start: int) -> Iterator[tuple[Positions, int]]:
        """Each of the rank's batches, with how far into the order all ranks are after it."""
        for stop in self.ends(start):
            pieces = self._pieces(self._runs(start, stop))
            for first in range(0, len(pieces), self._ranks):
                start += sum(map(len, pieces[first : first + self._ranks]))
                yield pieces[first + rank], start

    def _pieces(self, runs: list[Positions]) -> list[Positions]:
        """As many for each rank, none empty, and each of one shape."""
        counts, wanted = [1] * len(runs), self._ranks * self.count_steps(runs)
        if wanted < len(runs):
            raise UsageError(
                f"Too few records are left to give each of {self._ranks} ranks a batch: use drop_last."
            )
        longest = [(-float(len(run)), at) for at, run in enumerate(runs)]
        heapq.heapify(longest)
        for _ in range(wanted - len(runs)):
            _, at = heapq.heappop(longest)
            counts[at] += 1
            heapq.heappush(longest, (-len(runs[at]) / counts[at], at))
        return [
            piece for run, count in zip(runs, counts, strict=True) for piece in np.array_split(run, count)
        ]

    def __len__(self) -> int:
        ends = self.ends(0)
        return sum(self.count_steps(self._runs(*span)) for span in zip([0, *ends], ends, strict=False))


def _by_shape(order: Positions, shapes: Positions, whole: int) -> Positions:
    """Each full batch comes when its last record does. What is left of each shape comes at the end."""
    full, rests = [], []
    for shape in np.unique(shapes):
        places = np.flatnonzero(shapes[order] == shape)
        count = len(places) // whole * whole
        full.append(places[:count].reshape(-1, whole))
        rests.append(places[count:])
    batches = np.concatenate([np.empty((0, whole), np.int64), *full])
    return order.take(
        np.concatenate([batches[np.argsort(batches[:, -1])].ravel(), *sorted(rests, key=len, reverse=True)])
    )
