"""Time whole `packline pack` commands beside the plain script.

python -m benchmarks.speed PHOTOS --count 10000 [--codec jpeg] [--runs 3]

A folder that already holds exactly COUNT photos is used as it is. Any other is grown to that many first.
"""

import argparse
import os
import shutil
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import httpx
import lmdb

from benchmarks.grow import grow, photos_in
from packline.workers.cores import usable_cores

SIZE = 256
QUALITY = {"jpeg": 95, "webp": 90, "png": None}
SERVER_START_SECONDS = 180
REPOSITORY = Path(__file__).resolve().parent.parent
PROGRAMS = Path(sys.executable).parent


@dataclass
class Contender:
    name: str
    command: list[str]
    environment: dict[str, str]
    store: Path
    seconds: list[float] = field(default_factory=list)

    def run(self, count: int) -> None:
        start = time.perf_counter()
        done = subprocess.run(self.command, env=self.environment, cwd=REPOSITORY, capture_output=True)
        self.seconds.append(time.perf_counter() - start)
        if done.returncode:
            raise SystemExit(f"{self.name} failed:\n{done.stderr.decode(errors='replace')}")
        if (written := count_images(self.store)) != count:
            raise SystemExit(f"{self.name} wrote {written} records, not {count}.")


def count_images(store: Path) -> int:
    with lmdb.open(str(store), readonly=True, lock=False) as opened, opened.begin() as transaction:
        keys = transaction.cursor().iternext(values=False)
        return sum(bytes(key).startswith(b"%d-" % SIZE) for key in keys)


def prefect_environment(home: Path) -> dict[str, str]:
    """The caller's environment, with none of their Prefect settings, server or history."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return environment | {
        "PREFECT_HOME": str(home),
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "DO_NOT_TRACK": "1",
    }


@contextmanager
def prefect_server(environment: dict[str, str], log: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}/api"
    command = [str(PROGRAMS / "prefect"), "server", "start", "--host", "127.0.0.1", "--port", str(port)]
    with log.open("wb") as out:
        server = subprocess.Popen(command, env=environment, stdout=out, stderr=out, start_new_session=True)
    try:
        deadline = time.monotonic() + SERVER_START_SECONDS
        while not _answers(url):
            if server.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"The Prefect server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.5)
        yield url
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


def race(photos: Path, scratch: Path, count: int, codec: str, runs: int) -> list[Contender]:
    out = scratch / "out"
    options = ["--size", str(SIZE), "--codec", codec]
    options += ["--quality", str(QUALITY[codec])] if QUALITY[codec] else []
    plain = [sys.executable, "-m", "benchmarks.plain_script", str(photos), str(out), *options]
    pack = [str(PROGRAMS / "packline"), "pack", str(photos), "-o", str(out), *options, "--json"]
    served, alone = prefect_environment(scratch / "served"), prefect_environment(scratch / "alone")
    for path in photos_in(photos):  # so that whoever goes first doesn't pay for a cold disk
        path.read_bytes()
    with prefect_server(served, scratch / "server.log") as url:
        contenders = [
            Contender("plain script", plain, alone, out),
            Contender("packline, server running", pack, served | {"PREFECT_API_URL": url}, out / "train"),
            Contender("packline, no server", pack, alone, out / "train"),
        ]
        for run in range(1, runs + 1):
            for contender in contenders:
                contender.run(count)
                shutil.rmtree(out)
                print(f"run {run}: {contender.name}: {contender.seconds[-1]:.1f} s", file=sys.stderr)
    return contenders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--codec", choices=list(QUALITY), default="jpeg")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if min(args.count, args.runs) < 1:
        parser.error("--count and --runs should be at least 1")
    with tempfile.TemporaryDirectory(prefix="packline-speed-") as folder:
        scratch, photos = Path(folder), args.photos.resolve()
        if len(photos_in(photos)) != args.count:
            grow(photos, scratch / "photos", args.count)
            photos = scratch / "photos"
        contenders = race(photos, scratch, args.count, args.codec, args.runs)
    print(f"{args.count} photos to {SIZE} px {args.codec} on {usable_cores()} cores, median of {args.runs}")
    plain = statistics.median(contenders[0].seconds)
    for contender in contenders:
        seconds = statistics.median(contender.seconds)
        print(
            f"{contender.name:<26}{seconds:7.1f} s{args.count / seconds:7.0f} a second{plain / seconds:6.2f}x"
        )


if __name__ == "__main__":
    main()
