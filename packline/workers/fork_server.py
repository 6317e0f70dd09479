"""Workers are forks of one process that has loaded their modules, so a further one starts in milliseconds.

`multiprocessing` has such a server, but it takes no environment, and its forks import the caller's main module.
"""

import itertools
import os
import signal
import socket
import struct
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from packline.core.errors import PacklineError
from packline.workers.child_processes import Child

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Keeps pixel buffers on the heap, where they are not mapped and zeroed anew for each image.
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # its own would hold on to as much again
}
# A fork's number, and whether to start it or to end it.
_REQUEST = struct.Struct("q?")
_MOST_DESCRIPTORS = 3


class Stopped(PacklineError):
    """The run ended while this call was under way."""


class Parent(Child):
    """The server's process. Its forks end with it."""

    def __init__(self, modules: Sequence[str]) -> None:
        # Datagrams stay whole, whichever threads send them and wherever one is interrupted.
        self._requests, theirs = socket.socketpair(type=socket.SOCK_DGRAM)
        weakref.finalize(self, self._requests.close)
        self._numbers = itertools.count()
        with theirs:
            super().__init__("packline.workers.child", [theirs.fileno()], _ENVIRONMENT | os.environ, modules)

    def fork(self, descriptors: Sequence[int]) -> int:
        """Returns the fork's number. If none can start, the descriptors are only closed."""
        self._ask(number := next(self._numbers), descriptors, start=True)
        return number

    def end(self, number: int) -> int:
        """Kill the fork, and wait for its exit status."""
        ours, theirs = socket.socketpair()
        with ours:
            with theirs:
                self._ask(number, [theirs.fileno()], start=False)
            if status := ours.recv(16):
                return int(status)
        self.stop()  # it has died, and its forks with it
        return self.process.returncode

    def _ask(self, number: int, descriptors: Sequence[int], *, start: bool) -> None:
        # What a dead server's socket raises differs from the first try to the next.
        with suppress(OSError):
            socket.send_fds(self._requests, [_REQUEST.pack(number, start)], descriptors)


def serve_forks(descriptor: int) -> list[int]:
    """In the server. It returns only in a fork, with that one's descriptors."""
    forks: dict[int, int] = {}
    statuses: dict[int, int] = {}
    with socket.socket(fileno=descriptor) as requests:
        while True:
            request, descriptors, _, _ = socket.recv_fds(requests, _REQUEST.size, _MOST_DESCRIPTORS)
            number, start = _REQUEST.unpack(request)
            if start:
                forks[number] = os.fork()
                if not forks[number]:
                    return descriptors
            else:
                # Only here is a fork reaped, so until now no other process can have had its id.
                if pid := forks.pop(number, None):
                    os.kill(pid, signal.SIGKILL)
                    statuses[number] = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
                with suppress(ConnectionError):
                    os.write(descriptors[0], b"%d" % statuses[number])
            for one in descriptors:
                os.close(one)


class ForkServer:
    def __init__(self, modules: Sequence[str] = ()) -> None:
        self._modules, self._lock = modules, threading.Lock()
        self._parent: Parent | None = None
        self._closed = False

    def running(self) -> Parent:
        """It starts when it is first needed, and again if it has died."""
        with self._lock:
            if self._closed:
                raise Stopped("The run has stopped.")
            if not self._parent or self._parent.process.poll() is not None:
                self._parent = Parent(self._modules)
            return self._parent

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._parent:
                self._parent.stop()


_spares: list[ForkServer] = []
os.register_at_fork(after_in_child=_spares.clear)


@contextmanager
def prestart_fork_server(modules: Sequence[str]) -> Iterator[ForkServer]:
    """Have a server load these modules now, while the caller loads its own. A run then takes it over."""
    (server := ForkServer(modules)).running()
    _spares.append(server)
    try:
        yield server
    finally:
        with suppress(ValueError):
            _spares.remove(server)
            server.close()


def take_fork_server(modules: Sequence[str]) -> "closing[ForkServer]":
    try:
        return closing(_spares.pop())
    except IndexError:
        return closing(ForkServer(modules))
