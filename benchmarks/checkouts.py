"""Time this checkout beside another on the same photos: python -m benchmarks.checkouts PHOTOS OTHER"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.commands import REPOSITORY, SIZE, importing_from, output_of
from benchmarks.contenders import QUALITY
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment

FIRST, RERUN, TOUCHED = STEPS = ("first pack", "rerun, no change", "repack, all touched")


@dataclass(frozen=True)
class Timing:
    seconds: float
    processed: int


def environment_of(checkout: Path, scratch: Path) -> dict[str, str]:
    """One in which Python imports that checkout's packline, warmed up so that its bytecode is ready."""
    environment = prefect_environment(scratch / "prefect") | importing_from(checkout)
    found = output_of([sys.executable, "-c", "import packline; print(packline.__file__)"], environment)
    if Path(found.strip()).parents[1] != checkout:
        raise SystemExit(f"{checkout} is not a checkout of packline.")
    (few := scratch / "few").mkdir(exist_ok=True)
    for photo in photos_in(scratch / "photos")[:10]:
        shutil.copy(photo, few)
    for _ in range(2):  # a rerun imports other modules
        pack(few, scratch / "warm", environment)
    shutil.rmtree(scratch / "warm")
    return environment


def pack(photos: Path, out: Path, environment: Mapping[str, str], codec: str = "jpeg") -> Timing:
    options = ["--size", str(SIZE), "--codec", codec, "--quality", str(QUALITY[codec]), "--json"]
    os.sync()  # so that no one pays for another's writes
    start = time.perf_counter()
    report = output_of([sys.executable, "-m", "packline", "pack", photos, "-o", out, *options], environment)
    return Timing(time.perf_counter() - start, json.loads(report)["processed"])


def race(
    scratch: Path, checkouts: Mapping[str, Path], runs: int, codec: str, steps: Sequence[str]
) -> dict[tuple[str, str], list[Timing]]:
    """The timings of each step and checkout. Who goes first changes from run to run."""
    environments = {name: environment_of(path, scratch) for name, path in checkouts.items()}
    photos, timings = scratch / "photos", defaultdict(list)
    for run in range(1, runs + 1):
        for step in steps:
            if step == TOUCHED:
                for photo in photos.iterdir():
                    photo.touch()
            for name in list(checkouts)[:: 1 if run % 2 else -1]:
                timings[step, name].append(timing := pack(photos, scratch / name, environments[name], codec))
                print(f"run {run}: {step}: {name}: {timing.seconds:.1f} s", file=sys.stderr)
        for name in checkouts:
            shutil.rmtree(scratch / name)
    return timings


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="they are copied, and only the copies are touched")
    parser.add_argument("other", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--codec", choices=list(QUALITY), default="jpeg")
    parser.add_argument(
        "--steps", type=int, default=len(STEPS), help=f"the first so many of: {'; '.join(STEPS)}"
    )
    args = parser.parse_args()
    if args.runs < 1:
        parser.error("--runs should be at least 1")
    photos, checkouts = photos_in(args.photos), {"this": REPOSITORY, "other": args.other.resolve()}
    with tempfile.TemporaryDirectory(prefix="packline-checkouts-") as folder:
        (copies := Path(folder, "photos")).mkdir()
        for number, photo in enumerate(photos):
            shutil.copy2(photo, copies / f"{number:08}{photo.suffix}")
        timings = race(Path(folder), checkouts, args.runs, args.codec, STEPS[: args.steps])
    print(f"{len(photos):,} photos to {SIZE} px {args.codec}, median of {args.runs}:")
    print(f"{'':<20}{'this':>10}{'processed':>11}{'other':>10}{'processed':>11}{'this/other':>12}")
    for step in STEPS[: args.steps]:
        seconds = {name: statistics.median(t.seconds for t in timings[step, name]) for name in checkouts}
        cells = (
            f"{seconds[name]:8.1f} s{max(t.processed for t in timings[step, name]):11,}" for name in checkouts
        )
        print(f"{step:<20}{''.join(cells)}{seconds['this'] / seconds['other']:12.2f}")


if __name__ == "__main__":
    main()
