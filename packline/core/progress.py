"""How a run tells whoever is watching how far it is."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

WARNING = "Warning: "


class ProgressListener:
    """This one looks away."""

    def begin(self, stage: str, total: int | None = None) -> None:
        pass

    def advance(self, items: int) -> None:
        pass

    def note(self, sentence: str) -> None:
        """Something to know before the run ends. A warning starts with `WARNING`."""


class StageTimer(ProgressListener):
    """Notes when each stage begins, and passes everything on."""

    def __init__(self, outer: ProgressListener) -> None:
        self._outer = outer
        self._started = time.monotonic()
        self._beginnings: list[tuple[str, float]] = []

    def begin(self, stage: str, total: int | None = None) -> None:
        self._beginnings.append((stage, time.monotonic()))
        self._outer.begin(stage, total)

    def advance(self, items: int) -> None:
        self._outer.advance(items)

    def note(self, sentence: str) -> None:
        self._outer.note(sentence)

    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def seconds_by_stage(self) -> dict[str, float]:
        seconds: dict[str, float] = {}
        for (stage, start), (_, end) in itertools.pairwise([*self._beginnings, ("", time.monotonic())]):
            name = "resize and serialize" if stage == "resize" else stage.partition(" ")[0]
            seconds[name] = round(seconds.get(name, 0) + end - start, 2)
        return seconds


_watcher: ContextVar[ProgressListener | None] = ContextVar("watcher", default=None)


def current_listener() -> ProgressListener:
    return _watcher.get() or ProgressListener()


@contextmanager
def report_progress_to(watcher: ProgressListener) -> Iterator[None]:
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
