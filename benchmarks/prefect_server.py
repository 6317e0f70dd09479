"""A stock Prefect server for a benchmark, apart from the user's own."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

PROGRAMS = Path(sys.executable).parent
_START_SECONDS = 180
_SETTLING_SECONDS = 2


@dataclass(frozen=True)
class Server:
    url: str
    pid: int
    environment: dict[str, str]  # for a command that should use this server

    @contextmanager
    def paused(self) -> Iterator[None]:
        """An idle server uses some CPU, which a command that does not need it should not pay for."""
        time.sleep(_SETTLING_SECONDS)
        os.killpg(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.killpg(self.pid, signal.SIGCONT)
        time.sleep(_SETTLING_SECONDS)


def prefect_environment(home: Path) -> dict[str, str]:
    """The caller's environment, with none of their Prefect settings, server or history."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return environment | {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }


@contextmanager
def prefect_server(scratch: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url, environment = f"http://127.0.0.1:{port}/api", prefect_environment(scratch / "served")
    command = [str(PROGRAMS / "prefect"), "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    log = scratch / "server.log"
    with log.open("wb") as out:
        server = subprocess.Popen(command, env=environment, stdout=out, stderr=out, start_new_session=True)
    try:
        deadline = time.monotonic() + _START_SECONDS
        while not _answers(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"The Prefect server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.5)
        yield Server(url, server.pid, environment | {"PREFECT_API_URL": url})
    finally:
        server.terminate()
        with suppress(subprocess.TimeoutExpired):
            server.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def _answers(url: str) -> bool:
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False
