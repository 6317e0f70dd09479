"""How a run tells whoever is watching how far it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class Watcher:
    """This one looks away."""

    def begin(self, stage: str, total: int | None = None) -> None:
        pass

    def advance(self, items: int) -> None:
        pass


_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def current_watcher() -> Watcher:
    return _watcher.get() or Watcher()


@contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
