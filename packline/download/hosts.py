"""The pace at which one host is asked."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from packline.core.links import MAY_RECOVER, Cause, Failure
from packline.download.connections import ConnectionLimit
from packline.download.errors import Unavailable
from packline.download.opt_outs import RobotsTxt

# A host that wants a longer pause is left for the next pack.
LONGEST_PAUSE = 120
FIRST_PAUSE = 0.5
# So is one that fails for so many URLs in a row. Buckets answer 403 for what is absent, so that takes more.
_MOST_FAILURES, _MOST_REFUSALS = 50, 1000


class Host:
    def __init__(self, most_requests: int) -> None:
        # By origin, since each scheme and port has its own.
        self.robots: dict[str, asyncio.Task[RobotsTxt | Failure]] = {}
        self.crawl_delay = 0.0
        self._most, self._limit, self._active = most_requests, float(most_requests), 0
        self._line, self._ended = asyncio.Lock(), asyncio.Event()
        self._paused_until = self._last_start = float("-inf")
        self._pauses = self._failures = 0
        self._given_up: Failure | None = None

    @asynccontextmanager
    async def turn(self, connections: ConnectionLimit) -> AsyncIterator[None]:
        """Wait until the host may be asked. Waiting takes none of the connections, so it holds up no other host."""
        async with self._line:
            while True:
                await self._wait_until_ready()
                await connections.acquire()
                if self._is_ready():
                    break
                connections.release()
            self._active, self._last_start = self._active + 1, time.monotonic()
        try:
            yield
        finally:
            self._active -= 1
            self._ended.set()
            connections.release()

    def _seconds_to_wait(self) -> float:
        return max(self._paused_until, self._last_start + self.crawl_delay) - time.monotonic()

    def _is_ready(self) -> bool:
        return not self._given_up and self._active < int(self._limit) and self._seconds_to_wait() <= 0

    async def _wait_until_ready(self) -> None:
        while not self._is_ready():
            if self._given_up:
                raise Unavailable(self._given_up.cause, self._given_up.detail)
            if (seconds := self._seconds_to_wait()) > 0:
                await asyncio.sleep(seconds)
            else:
                self._ended.clear()
                await self._ended.wait()

    @property
    def is_given_up(self) -> bool:
        return self._given_up is not None

    def give_up(self, failure: Failure, why: str) -> None:
        self._given_up = self._given_up or Failure(failure.cause, f"not asked, since its host {why}")

    def slow_down(self, failure: Failure, retry_after: float | None) -> None:
        """Pause all its requests, and halve their number. Those that were under way together count once."""
        now = time.monotonic()
        if now >= self._paused_until:
            self._pauses, self._limit = self._pauses + 1, max(1, self._limit / 2)
        seconds = max(retry_after or 0, FIRST_PAUSE * 2 ** (self._pauses - 1))
        if seconds > LONGEST_PAUSE:
            self.give_up(failure, f"wants a pause of over {LONGEST_PAUSE} s")
        else:
            self._paused_until = max(self._paused_until, now + seconds)

    def count_outcome(self, failure: Failure | None) -> None:
        if failure and failure.cause in MAY_RECOVER:
            self._failures += 1
            if self._failures >= (_MOST_REFUSALS if failure.cause is Cause.FORBIDDEN else _MOST_FAILURES):
                self.give_up(failure, f"failed {self._failures:,} times in a row ({failure.detail})")
        else:
            self._pauses = self._failures = 0
            self._limit = min(self._most, self._limit + 1 / self._limit)
