"""Fetch an epoch's shards ahead of the workers, each once, as far as the cache has room."""

from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from packline.dataset.index import Shard
from packline.dataset.streaming import StreamedRecords
from packline.torch.order import Positions

_SHARDS_AHEAD = 3
# If the cache has no room for a shard until this share of its span has been read, it is not fetched whole.
_TOO_LATE = 0.1


class _ShardSpan(NamedTuple):
    """Where in the epoch's order a shard's first and last records come."""

    first: int
    last: int
    shard: Shard


class Prefetcher:
    def __init__(
        self, records: StreamedRecords, lengths: Sequence[int], order: Positions, start: int
    ) -> None:
        """`lengths` has how many of the reader's records each shard holds. `order` may have others' records too."""
        shards, places = list(records.shards.values()), np.argsort(order, kind="stable")
        of_shard = np.split(places, order[places].searchsorted(np.cumsum([0, *lengths])))[1:-1]
        left = ((own[own >= start], shard) for own, shard in zip(of_shard, shards, strict=True))
        self._pending = deque(
            sorted(_ShardSpan(own.min(), own.max(), shard) for own, shard in left if len(own))
        )
        self._records, self._threads = records, ThreadPoolExecutor(2)
        self._fetches: dict[_ShardSpan, Future[None]] = {}

    def advance(self, done: int, wanted: int) -> None:
        """Let go of the shards that end before `done`, and wait for those that start before `wanted`."""
        self._fetches = {span: fetched for span, fetched in self._fetches.items() if span.last >= done}
        while self._pending and sum(span.first >= wanted for span in self._fetches) < _SHARDS_AHEAD:
            span = self._pending[0]
            if done - span.first <= _TOO_LATE * (span.last - span.first):
                if span.shard.size + sum(one.shard.size for one in self._fetches) > self._records.cache.limit:
                    break
                keep = {one.shard.checksum for one in self._fetches}
                self._fetches[span] = self._threads.submit(self._records.fetch, span.shard, keep)
            self._pending.popleft()
        for span, fetched in self._fetches.items():
            if span.first < wanted:
                fetched.result()

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
