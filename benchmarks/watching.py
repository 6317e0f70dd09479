"""Run a command, and note over time what it and its children use. Linux only."""

import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil


@dataclass(frozen=True)
class Sample:
    time: float
    # Seconds so far, by process id: on a core, and on a core or in the queue for one.
    cpu: dict[int, float]
    busy: dict[int, float]
    memory: int  # of all the processes, without mapped files


def own_memory(pid: int) -> int:
    """Resident bytes that belong to no file."""
    status = Path(f"/proc/{pid}/status").read_text()
    return sum(1024 * int(line.split()[1]) for line in status.splitlines() if line.startswith("RssAnon:"))


def _sample(root: psutil.Process, last: Sample) -> Sample:
    cpu, busy, memory = dict(last.cpu), dict(last.busy), 0
    with suppress(psutil.Error):
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error, OSError):
                cpu[process.pid] = sum(process.cpu_times()[:2])
                running, waiting, _ = Path(f"/proc/{process.pid}/schedstat").read_text().split()
                busy[process.pid] = (int(running) + int(waiting)) / 1e9
                memory += own_memory(process.pid)
    return Sample(time.time(), cpu, busy, memory)


def watch(
    command: Sequence[str],
    environment: Mapping[str, str],
    also: Callable[[], None] = lambda: None,
    status: int = 0,
) -> tuple[int, list[Sample]]:
    """The command's process id, and samples from its start to its end."""
    samples = [Sample(time.time(), {}, {}, 0)]
    with tempfile.TemporaryFile("w+", errors="replace") as said:
        run = subprocess.Popen(command, env=environment, stdout=said, stderr=said)
        root = psutil.Process(run.pid)
        while run.poll() is None:
            samples.append(_sample(root, samples[-1]))
            also()
            with suppress(subprocess.TimeoutExpired):
                run.wait(0.25)
        samples.append(_sample(root, samples[-1]))
        if run.returncode != status:
            said.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{said.read()[-3000:]}")
    return run.pid, samples
