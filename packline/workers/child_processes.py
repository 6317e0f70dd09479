"""Child processes that never outlive their parent, even one that gets SIGKILL.

They are plain subprocesses: `multiprocessing` would import the caller's main module, and Prefect, in each.
"""

import contextlib
import functools
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from packline.core.errors import UsageError

_PARENT_VARIABLE = "PACKLINE_PARENT_PID"
_PR_SET_PDEATHSIG = 1
# Unlike `python -m`, this finds this very packline and imports nothing from the working directory.
_START = f"import sys; sys.path.append(sys.argv[1]); from {__name__} import _main; _main(*sys.argv[2:])"


class Log:
    """What a child prints."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)

    def last_line(self) -> str:
        log = self.file.fileno()
        end = os.pread(log, 2000, max(0, os.fstat(log).st_size - 2000))
        return end.decode(errors="replace").strip().rpartition("\n")[2]


class Child:
    """Runs `module.main(*descriptors, *arguments)`, all as strings, and keeps it off the console.

    `main` calls `die_with_parent` first thing.
    """

    def __init__(
        self, module: str, descriptors: Sequence[int], env: Mapping[str, str], arguments: Sequence[str] = ()
    ) -> None:
        self._log = Log()
        start = [sys.executable, "-P", "-c", _START, Path(__file__).parents[2], module]
        self.process = spawn(
            [*start, *map(str, descriptors), *arguments],
            env=env,
            pass_fds=descriptors,
            stdin=subprocess.DEVNULL,
            stdout=self._log.file,
            stderr=self._log.file,
        )

    def read_last_error(self) -> str:
        return self._log.last_line()

    def check_alive(self, name: str) -> None:
        if (status := self.process.poll()) is None:
            return
        if status < 0:
            raise UsageError(f"{name} was killed by signal {-status}: run the command again.")
        raise UsageError(f"{name} stopped: {self.read_last_error() or f'exit status {status}'}")

    def stop(self, grace: float = 0) -> None:
        """Kill it. With `grace`, it first gets SIGTERM and that many seconds, and all that it started ends too."""
        if grace:
            try:
                self.process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(grace)
            finally:  # a further Ctrl-C cuts the wait short
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
        self.process.wait()


def _main(module: str, *arguments: str) -> None:
    """The child's side, which ends its log with one line that says what went wrong."""
    try:
        importlib.import_module(module).main(*arguments)
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        sys.exit(str(error).strip().partition("\n")[0] or type(error).__name__)


def spawn(
    args: Sequence[Any], env: Mapping[str, str] = os.environ, **popen_kwargs: Any
) -> "subprocess.Popen[Any]":
    """`subprocess.Popen` from any thread. In a session of its own, the child gets no Ctrl-C from a terminal."""
    env = {**env, _PARENT_VARIABLE: str(os.getpid())}
    start = functools.partial(subprocess.Popen, args, env=env, start_new_session=True, **popen_kwargs)
    return _main_thread_executor(os.getpid()).submit(start).result()


@functools.cache
def _main_thread_executor(pid: int) -> ThreadPoolExecutor:
    """Linux signals a child when the *thread* that started it ends, not the process. A fork needs a new one."""
    return ThreadPoolExecutor(1, "lifeline")


def die_with_parent(signal_number: int = signal.SIGKILL) -> None:
    """Have this process sent a signal when its parent ends.

    A child that must clean up names a signal that it handles in place of SIGKILL.
    """
    # The parent may be gone already, so only its own word says who it was.
    parent = int(os.environ.pop(_PARENT_VARIABLE, os.getppid()))
    if not _ask_kernel(signal_number):
        threading.Thread(target=_watch, args=(parent, signal_number), name="lifeline", daemon=True).start()
    elif os.getppid() != parent:
        os.kill(os.getpid(), signal_number)


def _ask_kernel(signal_number: int) -> bool:
    """Unlike a watching thread, this works while the process is stuck in C with the GIL held."""
    if sys.platform != "linux":
        return False
    import ctypes

    arguments = (ctypes.c_ulong(value) for value in (signal_number, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, *arguments) == 0)


def _watch(parent: int, signal_number: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal_number)
