"""Time a pack on one single-threaded Dask worker and on two: python -m benchmarks.cluster PHOTOS

The time is the report's, which runs from discovery to the final scan and leaves out start-up.
"""

import argparse
import json
import shutil
import statistics
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.commands import SIZE, output_of, packline
from benchmarks.prefect_server import prefect_environment, prefect_server
from tests.support.local_cluster import local_cluster


def seconds_to_pack(photos: Path, scratch: Path, workers: int, environment: dict[str, str]) -> float:
    with local_cluster(scratch, workers) as cluster:
        options = ["-o", str(scratch / "out"), "--size", str(SIZE), "--cluster", cluster.address, "--json"]
        report = output_of(packline("pack", photos, *options), environment)
    shutil.rmtree(scratch / "out")
    return float(json.loads(report)["seconds"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--server", action="store_true", help="also run a full Prefect server on these cores")
    args = parser.parse_args()
    seconds: dict[int, list[float]] = {1: [], 2: []}
    with tempfile.TemporaryDirectory(prefix="packline-cluster-") as folder, ExitStack() as stack:
        scratch = Path(folder)
        environment = prefect_environment(scratch / "prefect")
        if args.server:
            environment = stack.enter_context(prefect_server(scratch)).environment
        for _ in range(args.runs):
            for workers, times in seconds.items():
                times.append(seconds_to_pack(args.photos.resolve(), scratch, workers, environment))
    one, two = map(statistics.median, seconds.values())
    print(f"one worker {one:.1f} s {seconds[1]}, two workers {two:.1f} s {seconds[2]}: {one / two:.2f}x")


if __name__ == "__main__":
    main()
