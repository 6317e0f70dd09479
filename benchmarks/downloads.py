"""Pack lists of URLs from hosts on loopback. Linux only.

python -m benchmarks.downloads race PHOTOS    times packline's defaults beside img2dataset
python -m benchmarks.downloads memory         gives the peak memory for short and long lists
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
from pathlib import Path

from benchmarks.commands import SIZE, packline, seconds_of
from benchmarks.contenders import Contender, Work, img2dataset_from
from benchmarks.grow import grow
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment
from benchmarks.watching import watch
from benchmarks.web_hosts import Web, serve
from packline.workers.cores import usable_cores

HOSTS, DELAY, DEAD, HANGING = 50, 0.2, 0.1, 0.01


def with_packline(web: Web, urls: Path, out: Path, keys: Sequence[str]) -> Contender:
    """It starts a Prefect server of its own, within its time."""
    options = [
        word for key in (f"download.allow_hosts={','.join(web.addresses)}", *keys) for word in ("--set", key)
    ]
    return Contender(
        packline("pack", urls, "-o", out, *options),
        prefect_environment(out.with_name("prefect")),
        lambda: json.loads((out / "report.json").read_text())["splits"]["train"]["records"],
    )


def race(args: argparse.Namespace, scratch: Path) -> None:
    if len(photos := photos_in(args.photos.resolve())) < args.count:
        grow(args.photos, scratch / "photos", args.count)
        photos = photos_in(scratch / "photos")
    web = Web(args.count, args.hosts, DELAY, DEAD, HANGING, tuple(photos[: args.count]))
    urls, out, authority = scratch / "urls.txt", scratch / "out", scratch / "authority.pem"
    contenders = {"packline": with_packline(web, urls, out, [f"resize.size={SIZE}", *args.set])}
    for threads in args.threads:
        options = {"thread_count": threads, "timeout": args.timeout}
        name = f"img2dataset, {threads} threads"
        contenders[name] = img2dataset_from(urls, web.count, Work(args.photos, "jpeg", out), options)
    # This one certificate is all that is trusted, so img2dataset does not load the system's for each URL.
    trust = {"SSL_CERT_FILE": str(authority), "SSL_CERT_DIR": str(scratch), "no_proxy": "*"}
    live, seconds = web.choose_fates().count(b"l"), defaultdict(list)
    fewest: dict[str, int] = {}
    with serve(web, urls, authority):
        for run in range(1, args.runs + 1):
            for name, contender in contenders.items():
                for path in web.photos:  # so that no one pays for a cold disk, or for another's writes
                    path.read_bytes()
                os.sync()
                seconds[name].append(seconds_of(contender.command, contender.environment | trust))
                written = contender.count_written()
                print(
                    f"Run {run}: {name}: {seconds[name][-1]:.1f} s, {written:,} of {live:,}", file=sys.stderr
                )
                fewest[name] = min(written, fewest.get(name, live))
                shutil.rmtree(out)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    best_peer = min((time for name, time in medians.items() if name != "packline"), default=0)
    print(
        f"{web.count:,} URLs at {web.hosts} hosts to {SIZE} px on {usable_cores()} cores, median of {args.runs}:"
    )
    for name, time in medians.items():
        speed = f"{time:7.1f} s{web.count / time:8.1f} a second{best_peer / time:6.2f}x"
        print(f"  {name:<28}{speed}, and stored {fewest[name]:,} of the {live:,} live pictures")
    if fewest["packline"] != live:
        raise SystemExit("packline did not store every live picture.")


def measure_memory(args: argparse.Namespace, scratch: Path) -> None:
    urls, out = scratch / "urls.txt", scratch / "out"
    for count in args.counts:
        web = Web(count, HOSTS, 0, args.dead, 0)
        contender = with_packline(web, urls, out, ())
        with serve(web, urls, None):
            _, samples = watch([*map(str, contender.command)], contender.environment)
        if (written := contender.count_written()) != web.choose_fates().count(b"l"):
            raise SystemExit(f"packline stored {written:,} pictures, which is not every live one.")
        peak, start = max(samples, key=lambda one: one.memory), samples[0].time
        took = f"after {peak.time - start:.0f} s of {samples[-1].time - start:.0f} s"
        print(f"{count:,} URLs: {peak.memory / 1e6:,.0f} MB, {took}", flush=True)
        shutil.rmtree(out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(required=True)
    (racing := commands.add_parser("race")).set_defaults(measure=race)
    racing.add_argument("photos", type=Path, help="grown to --count, if there are fewer")
    racing.add_argument("--count", type=int, default=20_000)
    racing.add_argument("--hosts", type=int, default=HOSTS)
    racing.add_argument("--runs", type=int, default=1)
    racing.add_argument("--threads", type=int, nargs="*", default=[64], help="img2dataset's, in each process")
    racing.add_argument("--timeout", type=int, default=2, help="img2dataset's")
    racing.add_argument("--set", action="append", default=[], help="a key of packline's, as KEY=VALUE")
    (memory := commands.add_parser("memory")).set_defaults(measure=measure_memory)
    memory.add_argument("--counts", type=int, nargs="+", default=[100_000, 1_000_000])
    memory.add_argument("--dead", type=float, default=DEAD, help="the share of dead links")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="packline-downloads-") as folder:
        args.measure(args, Path(folder))


if __name__ == "__main__":
    main()
