"""How many requests run at once, to all hosts together."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager

_FEWEST = 64
_STEPS_A_SECOND = 25
_SLOW_SHARE_OF_TIMEOUT = 0.1


class ConnectionLimit:
    """It rises from a few to the most, and falls while bodies come slowly.

    On a thin line, hundreds of downloads would share it until all of them timed out.
    """

    def __init__(self, most: int, timeout: float) -> None:
        self._most, self._slow_seconds = most, timeout * _SLOW_SHARE_OF_TIMEOUT
        self.limit = self._fewest = min(_FEWEST, most)
        self._free = asyncio.Semaphore(self.limit)
        # So many of the running requests will have no successor.
        self._surplus = 0
        self._body_starts: dict[object, float] = {}

    async def acquire(self) -> None:
        await self._free.acquire()

    def release(self) -> None:
        if self._surplus:
            self._surplus -= 1
        else:
            self._free.release()

    @contextmanager
    def receiving_body(self) -> Iterator[None]:
        self._body_starts[key := object()] = time.monotonic()
        try:
            yield
        finally:
            del self._body_starts[key]

    def adjust(self) -> None:
        slow_before = time.monotonic() - self._slow_seconds
        is_congested = 2 * sum(start <= slow_before for start in self._body_starts.values()) >= self.limit
        if is_congested and self.limit > self._fewest:
            self.limit, self._surplus = self.limit - 1, self._surplus + 1
        elif not is_congested and self.limit < self._most:
            self.limit += 1
            self.release()

    async def keep_adjusting(self) -> None:
        while True:
            await asyncio.sleep(1 / _STEPS_A_SECOND)
            self.adjust()
