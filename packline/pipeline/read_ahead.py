"""Fetch items from object storage before they are needed, since each request is mostly waiting."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from packline.sources.listing import PlannedItem

_REQUESTS = 16
_MOST_BYTES = 128 << 20


class ReadAhead:
    def __init__(self, read: Callable[[PlannedItem], bytes], items: Iterable[PlannedItem]) -> None:
        self._read = read
        self._later = deque(items)
        self._started: dict[int, tuple[Future[bytes], int]] = {}
        self._threads = ThreadPoolExecutor(_REQUESTS)

    def take(self, item: PlannedItem) -> bytes:
        """Items are taken in the order given. One that was not among them is read now."""
        while self._later and self._has_room():
            coming = self._later.popleft()
            self._started[coming.rank] = self._threads.submit(self._read, coming), coming.size
        return self._started.pop(item.rank)[0].result() if item.rank in self._started else self._read(item)

    def _has_room(self) -> bool:
        held = sum(size for _, size in self._started.values())
        return len(self._started) < 2 * _REQUESTS and held < _MOST_BYTES

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
