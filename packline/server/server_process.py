"""A Prefect server in a child process, as its parent sees it."""

import contextlib
import errno
import os
import socket
import time
import urllib.request
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from packline.core.errors import UsageError
from packline.server.access import PASSWORD_VARIABLE
from packline.workers.child_processes import Child

LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class ServerProcess:
    """Its port takes connections from the start: requests wait there until the server is up."""

    port: int
    child: Child
    password: str | None = field(default=None, repr=False)

    @property
    def api_url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}/api"

    def check_alive(self) -> None:
        self.child.check_alive("The Prefect server")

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


@contextlib.contextmanager
def server_process(
    module: str, listener: socket.socket, env: Mapping[str, str], *, grace: float = 0
) -> Iterator[ServerProcess]:
    """Run `module`'s server on `listener`, and in the end give it `grace` seconds to stop."""
    with listener:  # closed here, or a dead server's port would go on taking requests
        server = ServerProcess(
            listener.getsockname()[1], Child(module, [listener.fileno()], env), env.get(PASSWORD_VARIABLE)
        )
    try:
        yield server
    finally:
        server.child.stop(grace)
