"""A pool of light processes on this machine. One that dies is replaced, and the others go on."""

import functools
import mmap
import os
import signal
import socket
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from packline.core.errors import PacklineError, Reason, TransientError
from packline.workers.child_processes import Child
from packline.workers.crash_marker import MARK, NO_STEP, CrashHistory, CrashMarker
from packline.workers.fifo import FifoLender

P = ParamSpec("P")
T = TypeVar("T")

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Keeps pixel buffers on the heap, where they are not mapped and zeroed anew for each image.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class Workers(Protocol):
    size: int

    def run(self, function: Callable[Concatenate[CrashMarker, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Call the function in a worker and wait for it. Safe from many threads."""
        return self.queue(function, *args, **kwargs)()

    def queue(
        self, function: Callable[Concatenate[CrashMarker, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], T]:
        """Put the call in line, ahead of all later ones. The caller must then wait, by calling what it gets."""

    def close(self) -> None:
        """End all work now."""


class Stopped(PacklineError):
    """The run ended while this call was under way."""


class _Worker(Child):
    def __init__(self, modules: Sequence[str] = ()) -> None:
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile(buffering=0) as mark:
            mark.write(MARK.pack(NO_STEP))
            self._mark = mmap.mmap(mark.fileno(), MARK.size)
            shared = (theirs.fileno(), mark.fileno())
            super().__init__("packline.workers.child", shared, {**_ENVIRONMENT, **os.environ}, modules)
        self.pipe = Connection(ours.detach())

    def step(self) -> int:
        return int(MARK.unpack_from(self._mark)[0])


_spares: list[_Worker] = []
os.register_at_fork(after_in_child=_spares.clear)


@contextmanager
def head_start(count: int, modules: Sequence[str]) -> Iterator[None]:
    """Have workers load these modules now, while the caller loads its own. Pools then take them over."""
    started = [_Worker(modules) for _ in range(count)]
    _spares.extend(started)
    try:
        yield
    finally:
        for worker in started:
            with suppress(ValueError):
                _spares.remove(worker)
                worker.stop()


def _spare_or_new() -> _Worker:
    with suppress(IndexError):
        while True:
            if (worker := _spares.pop(0)).process.poll() is None:
                return worker
    return _Worker()


class Pool(Workers):
    def __init__(self, size: int, step_seconds: float = 120) -> None:
        self.size = size
        self._step_seconds = step_seconds
        self._lock = threading.Lock()
        self._alive: set[_Worker] = set()
        self._closed = False
        # None is a place with no process yet.
        self._turns = FifoLender[_Worker | None]([None] * size)

    def queue(
        self, function: Callable[Concatenate[CrashMarker, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], T]:
        assert not kwargs
        return functools.partial(self._call, self._turns.ask(), function, args)

    def _call(self, turn: Future[_Worker | None], function: Callable[..., T], args: tuple[Any, ...]) -> T:
        history = CrashHistory(self._step_seconds)
        worker = self._turns.wait(turn)
        try:
            while True:
                if worker is None or worker.process.poll() is not None:
                    worker = self._start()
                try:
                    worker.pipe.send((function, history, args))
                    reply: tuple[Any, Exception | None] = worker.pipe.recv()
                    break
                except (EOFError, OSError):
                    self._learn_from_death(worker, history)
        finally:
            self._turns.give_back(worker)
        if reply[1] is not None:
            raise reply[1]
        result: T = reply[0]
        return result

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._alive:
                worker.stop()
            self._alive.clear()

    def _start(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise Stopped("The run has stopped.")
            self._alive.add(worker := _spare_or_new())
        return worker

    def _learn_from_death(self, worker: _Worker, history: CrashHistory) -> None:
        worker.stop()
        with self._lock:
            self._alive.discard(worker)
            if self._closed:
                raise Stopped("The run has stopped.")
        step, status = worker.step(), worker.process.returncode
        if step == NO_STEP or step in history.failed:
            raise TransientError(f"A worker died with status {status}. {worker.last_words()}".strip())
        if step in history.suspect:
            history.failed[step] = Reason.TIMEOUT if status == -signal.SIGALRM else Reason.CRASHED
        history.suspect.add(step)
