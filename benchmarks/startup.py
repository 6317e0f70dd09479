"""Time ten images beside an empty flow, and the quick commands: python -m benchmarks.startup PHOTOS"""

import argparse
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.commands import SIZE, packline, seconds_of
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment, prefect_server

_EMPTY_FLOW = [sys.executable, "-c", "from prefect import flow; flow(lambda: None, name='empty')()"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    seconds: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="packline-startup-") as folder:
        scratch, ten, out = Path(folder), Path(folder, "ten"), Path(folder, "out")
        ten.mkdir()
        for number, photo in enumerate(photos_in(args.photos)[:10]):
            shutil.copy(photo, ten / f"{number}{photo.suffix}")

        def race(setting: str, environment: dict[str, str]) -> None:
            seconds_of(_EMPTY_FLOW, environment)  # the first run makes Prefect's database
            for _ in range(args.runs):
                shutil.rmtree(out, ignore_errors=True)
                seconds[f"empty flow, {setting}"].append(seconds_of(_EMPTY_FLOW, environment))
                pack = packline("pack", ten, "-o", out, "--size", SIZE)
                seconds[f"ten images, {setting}"].append(seconds_of(pack, environment))

        with prefect_server(scratch) as server:
            race("server running", server.environment)
        race("no server", prefect_environment(scratch / "alone"))
        for _ in range(args.runs):
            for command in (packline("--help"), packline("scan", out), packline("inspect", out)):
                seconds[f"packline {command[1]}"].append(seconds_of(command))
    for name, times in seconds.items():
        print(f"{name:<30}{statistics.median(times):6.2f} s")


if __name__ == "__main__":
    main()
