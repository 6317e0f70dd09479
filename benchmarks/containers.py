"""The same photos from a folder, a tar and a Parquet file: python -m benchmarks.containers PHOTOS [--count N]"""

import argparse
import os
import shutil
import statistics
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.commands import SIZE, packline
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment
from benchmarks.watching import watch
from packline.storage.disk import file_checksum, measure_disk_usage


def write_tar(folder: Path, path: Path) -> None:
    with tarfile.open(path, "w", dereference=True) as archive:
        archive.add(folder, "photos")


def write_parquet(folder: Path, path: Path, rows: int) -> None:
    """With Arrow's defaults. The Hub's row groups have 100 rows."""
    schema, photos = pa.schema([("image", pa.binary())]), iter(photos_in(folder))
    with pq.ParquetWriter(path, schema) as writer:
        while group := [photo.read_bytes() for photo in islice(photos, rows)]:
            writer.write_table(pa.table([group], schema=schema))


class Measured(NamedTuple):
    seconds: float
    memory: int


def measure(source: Path, scratch: Path) -> Measured:
    os.sync()
    for path in photos_in(source) if source.is_dir() else [source]:  # so that each is read from memory
        file_checksum(path)
    command = packline("pack", source, "-o", scratch / "out", "--size", SIZE)
    _, samples = watch(command, prefect_environment(scratch / "prefect"))
    shutil.rmtree(scratch / "out")
    seconds, cpu = samples[-1].time - samples[0].time, sum(samples[-1].cpu.values())
    print(f"{source.name}: {seconds:.1f} s, {cpu:.1f} s of CPU", file=sys.stderr)
    return Measured(seconds, max(one.memory for one in samples))


def main() -> None:
    writers: dict[str, Callable[[Path, Path], None]] = {
        "tar": write_tar,
        "parquet": partial(write_parquet, rows=100),
        "large-groups.parquet": partial(write_parquet, rows=1000),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of JPEGs")
    parser.add_argument("--count", type=int, help="beyond the photos' own count, they repeat")
    parser.add_argument("--kinds", default=",".join(writers))
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    photos = photos_in(args.photos)
    with tempfile.TemporaryDirectory(prefix="packline-containers-") as name:
        (folder := Path(name, "folder")).mkdir()
        for number in range(args.count or len(photos)):
            (folder / f"{number // 1000:04}").mkdir(exist_ok=True)
            # A comment makes each file another, or a folder's early renders would serve many of them.
            data, comment = photos[number % len(photos)].read_bytes(), b"\xff\xfe\0\x0a%08d" % number
            (folder / f"{number // 1000:04}/{number:08}.jpg").write_bytes(data[:2] + comment + data[2:])
        sources = {kind: Path(name, f"photos.{kind}") for kind in args.kinds.split(",")}
        for kind, source in sources.items():
            writers[kind](folder, source)
        sources = {"folder": folder, **sources}
        turns = [
            {kind: measure(source, Path(name)) for kind, source in sources.items()} for _ in range(args.runs)
        ]
        for kind, source in sources.items():
            speeds = [turn["folder"].seconds / turn[kind].seconds for turn in turns]
            print(
                f"{kind}, {measure_disk_usage(source) / 1e9:.1f} GB: "
                f"{statistics.median(speeds):.2f} times the folder's "
                f"speed, {max(turn[kind].memory for turn in turns) / 1e6:,.0f} MB"
            )


if __name__ == "__main__":
    main()
