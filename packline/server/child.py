"""A helper process that keeps off the console, and whose failure the parent reports in one sentence."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from packline.core.errors import UsageError
from packline.workers.child_processes import spawn


@dataclass(frozen=True)
class Child:
    name: str
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    def check_alive(self) -> None:
        """Raise with the child's last words if it has ended."""
        status = self.process.poll()
        if status is None:
            return
        if status < 0:
            raise UsageError(f"{self.name} was killed by signal {-status}: run the command again.")
        self.log.seek(max(0, os.fstat(self.log.fileno()).st_size - 2000))
        last_line = self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(f"{self.name} stopped: {last_line or f'exit status {status}'}")


@contextlib.contextmanager
def child_process(
    name: str, module: str, channel: socket.socket, env: Mapping[str, str], *, grace: float
) -> Iterator[Child]:
    """Run `module.main()`, which gets `channel` from `inherited_socket()`.

    In the end it gets SIGTERM and `grace` seconds, then it and all that it started are killed.
    """
    # Unlike `python -m`, this finds this very packline and imports nothing from the working directory.
    root = str(Path(__file__).parents[2])
    code = f"import sys; sys.path.append({root!r}); import {module}; {module}.main()"
    with tempfile.TemporaryFile() as log:
        process = spawn(
            [sys.executable, "-P", "-c", code, str(channel.fileno())],
            env=env,
            pass_fds=[channel.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
        try:
            yield Child(name, process, log)
        finally:
            _stop(process, grace)


def inherited_socket() -> socket.socket:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    return channel


@contextlib.contextmanager
def last_words() -> Iterator[None]:
    """In the child: end the log with one line that says what went wrong."""
    try:
        yield
    except Exception as error:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        sys.exit(str(error).strip().partition("\n")[0] or type(error).__name__)


def _stop(process: "subprocess.Popen[bytes]", grace: float) -> None:
    try:
        if grace:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(grace)
    finally:  # a further Ctrl-C cuts the wait short
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
