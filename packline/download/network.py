"""Tell hosts that are dead from a network that is down."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterable

from yarl import URL

from packline.core.links import NO_ANSWER, Failure
from packline.download.requests import PROBED_HOSTS, NetworkDown

_FAILURES_IN_A_ROW, _QUIET_SECONDS = 100, 5


class NetworkWatch:
    """After many URLs with no answer, it asks a few hosts that have answered before."""

    def __init__(self, live_origins: Iterable[str], timeout: float) -> None:
        self._origins = {URL(origin).raw_host: URL(origin) for origin in live_origins}
        self._failures, self._checking = 0, asyncio.Lock()
        # Until then, a first answer may still be on its way.
        self._check_after = time.monotonic() + timeout

    def count_answer(self, url: URL) -> None:
        self._origins.pop(url.raw_host, None)
        self._origins[url.raw_host] = url
        if len(self._origins) > PROBED_HOSTS:
            del self._origins[next(iter(self._origins))]
        self._failures, self._check_after = 0, time.monotonic() + _QUIET_SECONDS

    def count_failure(self, failure: Failure) -> None:
        self._failures += failure.cause in NO_ANSWER

    async def check(self, ping: Callable[[str], Awaitable[None]], *, is_last: bool = False) -> None:
        """Raises NetworkDown."""
        async with self._checking:
            if self._failures >= _FAILURES_IN_A_ROW and (is_last or time.monotonic() > self._check_after):
                await asyncio.gather(*(ping(str(url.origin())) for url in self._origins.values()))
                if self._failures >= _FAILURES_IN_A_ROW:
                    raise NetworkDown
