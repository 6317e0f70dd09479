"""Fetch an epoch's shards ahead of the workers, each once, as far as the cache has room."""

from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from packline.dataset.index import Shard
from packline.dataset.streaming import StreamedRecords
from packline.torch.order import Positions

_AHEAD = 3
# A shard that found no room until this share of its time had passed is read record by record.
_TOO_LATE = 0.1


class _Use(NamedTuple):
    """The places in the order of a shard's first record and its last."""

    first: int
    last: int
    shard: Shard


class Prefetcher:
    def __init__(self, records: StreamedRecords, order: Positions, start: int) -> None:
        shards = list(records.shards.values())
        places = np.empty_like(order)
        places[order] = np.arange(len(order))
        of_shard = np.split(places, np.cumsum([shard.records for shard in shards])[:-1])
        left = ((own[own >= start], shard) for own, shard in zip(of_shard, shards, strict=True))
        self._coming = deque(sorted(_Use(own.min(), own.max(), shard) for own, shard in left if len(own)))
        self._records, self._threads = records, ThreadPoolExecutor(2)
        self._held: dict[_Use, Future[None]] = {}

    def advance(self, done: int, wanted: int) -> None:
        """The order has been read up to `done`. Wait for the shards that it takes up to `wanted`."""
        self._held = {use: fetched for use, fetched in self._held.items() if use.last >= done}
        while self._coming and sum(use.first >= wanted for use in self._held) < _AHEAD:
            use = self._coming[0]
            if done - use.first <= _TOO_LATE * (use.last - use.first):
                if use.shard.size + sum(one.shard.size for one in self._held) > self._records.cache.limit:
                    break
                keep = {one.shard.checksum for one in self._held}
                self._held[use] = self._threads.submit(self._records.fetch, use.shard, keep)
            self._coming.popleft()
        for use, fetched in self._held.items():
            if use.first < wanted:
                fetched.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
