"""A real Dask scheduler and workers on loopback, started by their own commands."""

import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import distributed

from packline.workers.child_processes import spawn

# The scheduler cannot import packline, as where someone else runs it.
_COMMAND = """
import sys
from packline.workers.child_processes import die_with_parent
die_with_parent()
if sys.argv[1] == "scheduler":
    sys.modules.update({name: None for name in sys.modules if name.partition(".")[0] == "packline"})
from dask.__main__ import main
main()
"""


class LocalCluster:
    def __init__(self, folder: Path) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.address = f"tcp://127.0.0.1:{port}"
        self._folder = folder
        self.workers: list[subprocess.Popen[bytes]] = []
        self.scheduler = self._start("scheduler", "--port", str(port), "--dashboard-address", "127.0.0.1:0")

    def _start(self, *arguments: str) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-c", _COMMAND, *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        with (self._folder / "dask.log").open("ab") as log:
            return spawn(command, cwd=self._folder, stdout=log, stderr=log)

    def add_workers(self, count: int) -> None:
        """Each has one thread, and no nanny to bring it back."""
        options = ("--nthreads", "1", "--no-nanny", "--dashboard-address", "127.0.0.1:0")
        self.workers += [self._start("worker", self.address, *options) for _ in range(count)]
        with distributed.Client(self.address, timeout=120, set_as_default=False) as client:  # type: ignore[no-untyped-call]
            client.wait_for_workers(sum(worker.poll() is None for worker in self.workers), timeout=120)


@contextmanager
def local_cluster(folder: Path, workers: int) -> Iterator[LocalCluster]:
    cluster = LocalCluster(folder)
    try:
        cluster.add_workers(workers)
        yield cluster
    finally:
        for process in (*cluster.workers, cluster.scheduler):
            process.kill()
            process.wait()
