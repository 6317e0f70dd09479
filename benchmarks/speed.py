"""Time whole `packline pack` commands beside its peers: python -m benchmarks.speed PHOTOS

With --count, the photos are first grown to that many, unless the folder holds just that number.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from benchmarks.commands import SIZE, seconds_of
from benchmarks.contenders import FLOOR, PEERS, QUALITY, Work, codec_floor, with_packline
from benchmarks.grow import grow
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import Server, prefect_environment, prefect_server
from packline.storage.disk import measure_disk_usage
from packline.workers.cores import usable_cores

SERVED, ALONE = "packline", "packline, no server"


def race(
    work: Work, server: Server, peers: Sequence[str], runs: int, *, brief: bool
) -> dict[str, list[float]]:
    """Each contender's seconds. They take turns, so that a slow spell of the machine falls on all."""
    contenders = {
        SERVED: with_packline(work, server.environment),
        **{name: PEERS[name](work) for name in peers},
        **({FLOOR: codec_floor(work)} if work.codec == "jpeg" else {}),
        ALONE: with_packline(work, prefect_environment(work.out.with_name("alone"))),
    }
    photos, seconds = photos_in(work.photos), defaultdict(list)
    for run in range(1, runs + 1):
        for name, contender in contenders.items():
            for path in photos:  # so that no one pays for a cold disk, or for another's writes
                path.read_bytes()
            os.sync()
            with nullcontext() if name == SERVED else server.paused():
                seconds[name].append(round(seconds_of(contender.command, contender.environment), 2))
            if (written := contender.count_written()) != len(photos):
                raise SystemExit(f"{name} wrote {written} records, not {len(photos)}.")
            work.out.mkdir(exist_ok=True)
            size = f"{measure_disk_usage(work.out) / 1e6:,.0f} MB"
            print(f"{work.codec}, run {run}: {name}: {seconds[name][-1]:.1f} s, {size}", file=sys.stderr)
            shutil.rmtree(work.out)
        if brief and run == 1:
            contenders = {name: contenders[name] for name in contenders if name in (SERVED, FLOOR)}
    return dict(seconds)


def table(count: int, seconds: dict[str, list[float]]) -> str:
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    best_peer = min(time for name, time in medians.items() if name in PEERS)
    return "\n".join(
        f"  {name:<22}{time:7.1f} s{count / time:8.1f} a second{best_peer / time:6.2f}x"
        for name, time in sorted(medians.items(), key=lambda entry: entry[1])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int)
    parser.add_argument("--codecs", nargs="+", choices=list(QUALITY), default=list(QUALITY))
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument(
        "--brief", action="store_true", help="run the peers, and packline with no server, once"
    )
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--save", type=Path, help="add the times to this JSON Lines file, for benchmarks.chart"
    )
    args = parser.parse_args()
    if args.runs < 1 or (args.count is not None and args.count < 1):
        parser.error("--count and --runs should be at least 1")
    photos = args.photos.resolve()
    count = args.count or len(photos_in(photos))
    with tempfile.TemporaryDirectory(prefix="packline-speed-") as folder:
        scratch = Path(folder)
        if len(photos_in(photos)) != count:
            grow(photos, photos := scratch / "photos", count)
        with prefect_server(scratch) as server:
            for codec in args.codecs:
                seconds = race(
                    Work(photos, codec, scratch / "out"), server, args.peers, args.runs, brief=args.brief
                )
                print(
                    f"{count:,} photos to {SIZE} px {codec} on {usable_cores()} cores, median of {args.runs}:"
                )
                print(table(count, seconds), flush=True)
                if args.save:
                    with args.save.open("a") as file:
                        title = f"{args.photos.name} to {codec.upper().replace('BP', 'bP')}"
                        print(json.dumps({"work": title, "count": count, "seconds": seconds}), file=file)


if __name__ == "__main__":
    main()
