"""Fetch items from object storage before they are needed, since each request is mostly waiting."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence

from packline.core.errors import Rejected
from packline.core.threads import concurrently
from packline.sources.listing import PlannedItem

_REQUESTS = 16
_MOST_BYTES = 128 << 20


class ReadAhead:
    def __init__(self, read: Callable[[PlannedItem], bytes], items: Iterable[PlannedItem]) -> None:
        self._read = read
        self._coming = deque(items)
        self._results = concurrently(self._try, list(self._coming), _REQUESTS, _has_room)

    def _try(self, item: PlannedItem) -> bytes | Rejected:
        try:
            return self._read(item)
        except Rejected as problem:
            return problem

    def take(self, item: PlannedItem) -> bytes:
        """Items are taken in the order given. One that was not among them is read now."""
        while self._coming and self._coming[0].rank <= item.rank:
            coming, result = self._coming.popleft(), next(self._results)
            if coming.rank == item.rank:
                if isinstance(result, Rejected):
                    raise result
                return result
        return self._read(item)

    def close(self) -> None:
        self._results.close()


def _has_room(under_way: Sequence[PlannedItem]) -> bool:
    return len(under_way) < 2 * _REQUESTS and sum(item.size for item in under_way) < _MOST_BYTES
