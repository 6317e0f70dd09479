"""Progress reporting: a run calls a listener as its stages begin and advance."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

WARNING = "Warning: "


class ProgressListener:
    """The base class, which ignores everything."""

    def begin(self, stage: str, total: int | None = None) -> None:
        pass

    def advance(self, items: int) -> None:
        pass

    def note(self, sentence: str) -> None:
        """Show a message while the run is going. A warning starts with `WARNING`."""


class StageTimer(ProgressListener):
    """Times each stage, and forwards every call to another listener."""

    def __init__(self, outer: ProgressListener) -> None:
        self._outer = outer
        self._started = time.monotonic()
        self._stage_starts: list[tuple[str, float]] = []

    def begin(self, stage: str, total: int | None = None) -> None:
        self._stage_starts.append((stage, time.monotonic()))
        self._outer.begin(stage, total)

    def advance(self, items: int) -> None:
        self._outer.advance(items)

    def note(self, sentence: str) -> None:
        self._outer.note(sentence)

    def seconds(self) -> float:
        return round(time.monotonic() - self._started, 2)

    def seconds_by_stage(self) -> dict[str, float]:
        seconds: dict[str, float] = {}
        for (stage, start), (_, end) in itertools.pairwise([*self._stage_starts, ("", time.monotonic())]):
            name = "resize and serialize" if stage == "resize" else stage.partition(" ")[0]
            seconds[name] = round(seconds.get(name, 0) + end - start, 2)
        return seconds


_listener: ContextVar[ProgressListener | None] = ContextVar("listener", default=None)


def current_listener() -> ProgressListener:
    return _listener.get() or ProgressListener()


@contextmanager
def report_progress_to(listener: ProgressListener) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
