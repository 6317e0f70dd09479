"""A pool of light processes on this machine. One that dies is replaced, and the others go on."""

import functools
import mmap
import signal
import socket
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import Future
from multiprocessing.connection import Connection
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

from packline.core.errors import Reason, TransientError
from packline.workers.child_processes import Log
from packline.workers.crash_marker import MARK, NO_STEP, CrashHistory, CrashMarker
from packline.workers.fair_pool import FairPool
from packline.workers.fork_server import ForkServer, Parent, Stopped

P = ParamSpec("P")
T = TypeVar("T")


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


class _Worker:
    def __init__(self, parent: Parent) -> None:
        self._parent, self._log = parent, Log()
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile(buffering=0) as mark:
            mark.write(MARK.pack(NO_STEP))
            self._mark = mmap.mmap(mark.fileno(), MARK.size)
            self._number = parent.fork([theirs.fileno(), mark.fileno(), self._log.file.fileno()])
        self.pipe = Connection(ours.detach())

    def stop(self) -> int:
        """Gives its exit status."""
        return self._parent.end(self._number)

    def has_died_idle(self) -> bool:
        return self.pipe.poll()

    def step(self) -> int:
        return int(MARK.unpack_from(self._mark)[0])

    def read_last_error(self) -> str:
        return self._log.last_line() or self._parent.read_last_error()


class Pool(Workers):
    def __init__(self, size: int, step_seconds: float = 120, forks: ForkServer | None = None) -> None:
        """`forks` is shared with other pools, and is the caller's to close."""
        self.size = size
        self._forks, self._shares_forks = forks or ForkServer(), forks is not None
        self._step_seconds = step_seconds
        self._lock = threading.Lock()
        self._alive: set[_Worker] = set()
        self._closed = False
        # None is a place with no process yet.
        self._turns = FairPool[_Worker | None]([None] * size)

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
                if worker is None or worker.has_died_idle():
                    worker = self._start(worker)
                try:
                    worker.pipe.send((function, history, args))
                    reply: tuple[Any, Exception | None] = worker.pipe.recv()
                    break
                except (EOFError, OSError):
                    self._record_crash(worker, history)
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
            if not self._shares_forks:
                self._forks.close()

    def _start(self, dead: _Worker | None) -> _Worker:
        if dead:
            self._remove(dead)
        with self._lock:
            if self._closed:
                raise Stopped("The run has stopped.")
            self._alive.add(worker := _Worker(self._forks.running()))
        return worker

    def _remove(self, worker: _Worker) -> int:
        status = worker.stop()
        with self._lock:
            self._alive.discard(worker)
            if self._closed:
                raise Stopped("The run has stopped.")
        return status

    def _record_crash(self, worker: _Worker, history: CrashHistory) -> None:
        status, step = self._remove(worker), worker.step()
        if step == NO_STEP or step in history.failed:
            raise TransientError(f"A worker died with status {status}. {worker.read_last_error()}".strip())
        if step in history.suspect:
            history.failed[step] = Reason.TIMEOUT if status == -signal.SIGALRM else Reason.CRASHED
        history.suspect.add(step)
