"""The CPU time that each process spends on a pack with two Dask workers: python -m benchmarks.costs PHOTOS"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import httpx
import psutil

from benchmarks.local_cluster import local_cluster
from benchmarks.speed import PROGRAMS, SIZE, prefect_environment, prefect_server

Sample = dict[int, tuple[str, float]]


def _role(process: psutil.Process, flow: int) -> str:
    words = process.cmdline()
    if process.pid == flow or process.ppid() == flow:
        return "flow" if process.pid == flow else "writer"
    return "scheduler" if "scheduler" in words else "server" if "server" in words else "workers"


def _sample(flow: int) -> Sample:
    seconds = {}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            seconds[process.pid] = _role(process, flow), sum(process.cpu_times()[:2])
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--format", default="lmdb")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="packline-costs-") as folder:
        scratch, out = Path(folder), Path(folder, "out")
        environment = prefect_environment(scratch / "prefect")
        with prefect_server(environment, scratch / "server.log") as url, local_cluster(scratch, 2) as cluster:
            options = ["--size", str(SIZE), "--format", args.format, "--cluster", cluster.address]
            command = [str(PROGRAMS / "packline"), "pack", str(args.photos), "-o", str(out), *options]
            run = subprocess.Popen(command, env=environment | {"PREFECT_API_URL": url})
            # Start-up is over once discovery begins.
            while run.poll() is None and not (out / ".work/listings").exists():
                time.sleep(0.02)
            before = after = _sample(run.pid)
            while run.poll() is None:
                after = after | _sample(run.pid)
                time.sleep(0.25)
            if run.returncode:
                raise SystemExit(run.returncode)
            time.sleep(10)  # The server records task runs a little late.
            tasks = httpx.post(f"{url}/task_runs/count", trust_env=False).json()
        photos = json.loads((out / "report.json").read_text())["found"]
        size = sum(path.stat().st_size for path in (out / "train").iterdir())
    spent: Counter[str] = Counter()
    for pid, (role, seconds) in after.items():
        spent[role] += round(1000 * (seconds - before.get(pid, (role, 0))[1]))
    print(f"{photos} photos, {size // photos} bytes each, in {tasks} task runs")
    for role, milliseconds in spent.most_common():
        print(f"{role:<10}{milliseconds / photos:7.2f} ms a photo{milliseconds / tasks:8.0f} ms a task")


if __name__ == "__main__":
    main()
