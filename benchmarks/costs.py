"""Where a pack's CPU time goes, and what each further photo costs: python -m benchmarks.costs PHOTOS

Packs COUNT photos and then twice as many, with a Prefect server running. PHOTOS must hold that many.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from collections import Counter
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.commands import SIZE, packline
from benchmarks.prefect_server import Server, prefect_server
from benchmarks.watching import Sample, watch
from packline.workers.cores import usable_cores

_ROLES = ("workers", "writer", "flow", "server")
_IDLE_SECONDS = 20
_SERVER_LAG_SECONDS = 6  # it records task runs a little late


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _resize_stage(server: Server, since: float) -> tuple[float, float, float, int]:
    """When the first task began, when the first resize began and the last ended, and the number of tasks."""
    runs: list[dict[str, str]] = []
    url = f"{server.url}/task_runs/filter"
    while page := httpx.post(url, json={"offset": len(runs)}, trust_env=False).json():
        runs += page
    spans = [
        (run["name"], _seconds(run["start_time"]), _seconds(run["end_time"]))
        for run in runs
        if run["end_time"]
    ]
    own = [span for span in spans if span[1] > since]
    resizes = [span for span in own if span[0].startswith("resize")]
    return (
        min(span[1] for span in own),
        min(span[1] for span in resizes),
        max(span[2] for span in resizes),
        len(own),
    )


def _busy_share(samples: list[Sample], workers: list[int], start: float, end: float) -> float:
    """The share of the time in which the workers were on a core or waiting for one, and not for work."""
    times = [sample.time for sample in samples]
    busy = [sum(sample.busy.get(pid, 0) for pid in workers) for sample in samples]
    return float(np.interp(end, times, busy) - np.interp(start, times, busy)) / (end - start) / len(workers)


def _note_writer(found: set[int]) -> None:
    """It is the fork that has a staged index open for writing."""
    own = psutil.Process()
    for process in () if found else set(own.children(recursive=True)) - set(own.children()):
        with suppress(psutil.Error):
            if any(one.path.endswith("/index.sqlite") and one.mode != "r" for one in process.open_files()):
                found.add(process.pid)


def measure(
    server: Server, photos: Path, out: Path, format: str, idle: float, count: int, pool: int
) -> Counter[str]:
    stock = psutil.Process(server.pid)
    began, before = time.time(), sum(stock.cpu_times()[:2])
    options: list[str | int] = ["--size", SIZE, "--limit", count, "--format", format, "--workers", pool]
    command = packline("pack", photos, "-o", out, *options)
    writer: set[int] = set()
    flow, samples = watch(command, server.environment, partial(_note_writer, writer))
    time.sleep(_SERVER_LAG_SECONDS)
    cpu = samples[-1].cpu
    workers = sorted(cpu.keys() - {flow, *writer}, key=cpu.__getitem__, reverse=True)[:pool]
    first, start, end, tasks = _resize_stage(server, began)
    # Loading Prefect is no part of the slope, and varies by more than the slope comes to.
    loading = float(
        np.interp(first, [one.time for one in samples], [one.cpu.get(flow, 0) for one in samples])
    )
    spent: Counter[str] = Counter()
    for role, seconds in {
        "server": sum(stock.cpu_times()[:2]) - before - idle * (time.time() - began),
        "flow": cpu[flow] - loading,
        "workers": sum(cpu[pid] for pid in workers),
        "writer": sum(cpu[pid] for pid in writer),
    }.items():
        spent[role] = round(1000 * seconds)
    busy = _busy_share(samples, workers, start, end)
    print(
        f"{count} photos: {tasks} tasks, resize {end - start:.1f} s, workers busy {busy:.1%}, ms: {dict(spent)}, "
        f"{max(one.memory for one in samples) / 1e6:,.0f} MB"
    )
    shutil.rmtree(out)
    return spent + Counter(tasks=tasks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--format", default="lmdb")
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--workers", type=int, default=usable_cores())
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(prefix="packline-costs-") as folder,
        prefect_server(Path(folder)) as server,
    ):
        pack = partial(measure, server, args.photos.resolve(), Path(folder, "out"), args.format)
        pack(0, 10, usable_cores())  # a server's first run is slow
        idle = psutil.Process(server.pid).cpu_percent(_IDLE_SECONDS) / 100
        print(f"The idle server takes {idle:.1%} of a core.")
        pairs = [
            [pack(idle, count, args.workers) for count in (args.count, 2 * args.count)]
            for _ in range(args.runs)
        ]
    for role in _ROLES:
        slope = statistics.median(large[role] - small[role] for small, large in pairs) / args.count
        print(f"{role:<8}{slope:7.3f} ms for each further photo")


if __name__ == "__main__":
    main()
