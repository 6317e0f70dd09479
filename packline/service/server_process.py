"""A Prefect server in a child process, as its parent sees it."""

import contextlib
import errno
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from packline.errors import UsageError
from packline.lifeline import spawn

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class ServerProcess:
    """Its port takes connections from the start: requests wait there until the server is up."""

    port: int
    process: "subprocess.Popen[bytes]"
    log: IO[bytes]

    @property
    def api_url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/api"

    def wait_until_ready(self) -> None:
        """Wait for as long as the server lives: migrating a large database can take minutes."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while True:
            self.check_alive()
            try:
                direct.open(f"{self.api_url}/health", timeout=5).close()
                return
            except OSError:
                time.sleep(0.1)

    def check_alive(self) -> None:
        """Raise with the server's last words if it has ended."""
        status = self.process.poll()
        if status is None:
            return
        if status < 0:
            raise UsageError(f"The Prefect server was killed by signal {-status}: run the command again.")
        self.log.seek(max(0, os.fstat(self.log.fileno()).st_size - 2000))
        last_line = self.log.read().decode(errors="replace").strip().rpartition("\n")[2]
        raise UsageError(f"The Prefect server stopped: {last_line or f'exit status {status}'}")


def listen(port: int = 0) -> socket.socket:
    """Take a loopback port, any free one for 0. Handing the socket on leaves no moment to lose it in."""
    if not 0 <= port <= 65535:
        raise UsageError(f"There is no port {port}: give --port a number from 1 to 65535.")
    try:
        listener = socket.create_server((LOOPBACK, port), backlog=512)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UsageError(
                f"Port {port} is taken: choose another with --port, or, if a Prefect server has it, "
                f"use that one with `export PREFECT_API_URL=http://{LOOPBACK}:{port}/api`."
            ) from None
        raise UsageError(
            f"Can't listen on {LOOPBACK}:{port} ({os.strerror(error.errno or 0)}): choose another port."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def module_command(module: str, *arguments: str) -> list[str]:
    """Like `python -m`, but finds this very packline, and imports nothing from the working directory."""
    root = str(Path(__file__).parents[2])
    return [
        sys.executable,
        "-P",
        "-c",
        f"import sys; sys.path.append({root!r}); import {module}; {module}.main()",
        *arguments,
    ]


@contextlib.contextmanager
def server_process(
    module: str, listener: socket.socket, env: Mapping[str, str], *, grace: float = 0
) -> Iterator[ServerProcess]:
    """Run `module`'s server on `listener`, and in the end give it `grace` seconds to stop."""
    with tempfile.TemporaryFile() as log:
        with listener:
            port = listener.getsockname()[1]
            process = spawn(
                module_command(module, str(listener.fileno())),
                env=env,
                pass_fds=[listener.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        try:
            yield ServerProcess(port, process, log)
        finally:
            stop(process, grace)


def stop(process: "subprocess.Popen[bytes]", grace: float) -> None:
    """Ask a child to end, and kill it after `grace` seconds or at a further Ctrl-C."""
    try:
        if grace:
            process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(grace)
    finally:
        process.kill()
        process.wait()
