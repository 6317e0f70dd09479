"""The order of an epoch's records, and its batches. It needs no torch, and no record is read."""

import heapq
import math
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from packline.core.errors import UsageError

Positions = NDArray[np.int64]

_MAX_WINDOW = 8


def choose_window(shards: int) -> int:
    """Choose how many shards are mixed at a time. The cache's size has no say, so that it cannot change the order."""
    return min(_MAX_WINDOW, max(2, shards // 8))


def shuffle_records(count: int, seed: int, epoch: int, shards: Sequence[int], window: int) -> Positions:
    """Shuffle all records. With a `window`, shuffle the shards and mix about that many of them at a time."""
    # NumPy promises that this generator, unlike its newer one, gives the same numbers in every version.
    rng = np.random.RandomState([seed % 2**32, seed >> 32 & 0xFFFFFFFF, epoch])
    if not window:
        return rng.permutation(count)
    shard_order = np.repeat(rng.permutation(len(shards)), shards)
    return np.argsort(shard_order + window * rng.random_sample(count), kind="stable")


class BatchPlan:
    """Cuts an order into global batches, and each of those among the ranks."""

    def __init__(
        self, order: Positions, buckets: Positions | None, batch_size: int, ranks: int, drop_last: bool
    ) -> None:
        """With `buckets`, which has a number for each record, a rank's batch comes from one bucket."""
        self._buckets, self._batch_size, self._ranks = buckets, batch_size, ranks
        self._global_size, self._drop_last = batch_size * ranks, drop_last
        self.order = order if buckets is None else _group_by_bucket(order, buckets, self._global_size)

    def has_batches_after(self, done: int) -> bool:
        next_run = self._split_by_bucket(done, done + self._global_size)[0]
        return len(next_run) >= (self._global_size if self._drop_last else 1)

    def _group_ends(self, start: int) -> list[int]:
        """Cut the order from `start` on into groups, and return their ends. Most groups are one global batch."""
        ends: list[int] = []
        at = start
        while at < len(self.order):
            length = len(self._split_by_bucket(at, at + self._global_size)[0])
            if length < self._global_size and self._drop_last:
                break
            at += length
            # Too few for every rank to get one, so they join those before them.
            if length < self._ranks and ends:
                ends.pop()
            ends.append(at)
        return ends

    def _split_by_bucket(self, start: int, stop: int) -> list[Positions]:
        records = self.order[start:stop]
        if self._buckets is None:
            return [records]
        return np.split(records, np.flatnonzero(np.diff(self._buckets[records])) + 1)

    def _count_steps(self, records: Sequence[Positions]) -> int:
        pieces = sum(math.ceil(len(run) / self._batch_size) for run in records)
        return min(math.ceil(pieces / self._ranks), sum(map(len, records)) // self._ranks)

    def for_rank(self, rank: int, start: int) -> Iterator[tuple[Positions, int]]:
        """Yield the rank's batches, each with the number of records that all ranks have had after it."""
        for stop in self._group_ends(start):
            pieces = self._cut_batches(self._split_by_bucket(start, stop))
            for first in range(0, len(pieces), self._ranks):
                start += sum(map(len, pieces[first : first + self._ranks]))
                yield pieces[first + rank], start

    def _cut_batches(self, runs: list[Positions]) -> list[Positions]:
        """Cut a group into equally many batches for each rank. None is empty, and none mixes buckets."""
        counts, wanted = [1] * len(runs), self._ranks * self._count_steps(runs)
        if wanted < len(runs):
            raise UsageError(
                f"Too few records are left to give each of {self._ranks} ranks a batch: "
                + ("use fewer ranks." if len(self.order) < self._global_size else "use drop_last.")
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
        ends = self._group_ends(0)
        return sum(
            self._count_steps(self._split_by_bucket(*span)) for span in zip([0, *ends], ends, strict=False)
        )


def _group_by_bucket(order: Positions, buckets: Positions, global_size: int) -> Positions:
    """Reorder into full batches of one bucket each, followed by what is left of each bucket."""
    full, leftovers = [], []
    for bucket in np.unique(buckets):
        places = np.flatnonzero(buckets[order] == bucket)
        count = len(places) // global_size * global_size
        full.append(places[:count].reshape(-1, global_size))
        leftovers.append(places[count:])
    batches = np.concatenate([np.empty((0, global_size), np.int64), *full])
    mixed = batches[np.argsort(batches[:, -1])].ravel()
    return order.take(np.concatenate([mixed, *sorted(leftovers, key=len, reverse=True)]))
