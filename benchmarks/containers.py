"""The same photos from a folder, a tar and a Parquet file: python -m benchmarks.containers PHOTOS [--count N]"""

import argparse
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.commands import SIZE, packline
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment
from benchmarks.watching import watch
from packline.storage.disk import bytes_under, file_checksum


def write_tar(folder: Path, path: Path) -> None:
    with tarfile.open(path, "w", dereference=True) as archive:
        archive.add(folder, "photos")


def write_parquet(folder: Path, path: Path, rows: int) -> None:
    """With Arrow's defaults. The Hub's row groups have 100 rows."""
    schema, photos = pa.schema([("image", pa.binary())]), iter(photos_in(folder))
    with pq.ParquetWriter(path, schema) as writer:
        while group := [photo.read_bytes() for photo in islice(photos, rows)]:
            writer.write_table(pa.table([group], schema=schema))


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
    args = parser.parse_args()
    photos = photos_in(args.photos)
    with tempfile.TemporaryDirectory(prefix="packline-containers-") as name:
        (folder := Path(name, "folder")).mkdir()
        for number in range(args.count or len(photos)):
            (folder / f"{number // 1000:04}").mkdir(exist_ok=True)
            # A comment makes each file another, or a folder's early renders would serve many of them.
            data, comment = photos[number % len(photos)].read_bytes(), b"\xff\xfe\0\x0a%08d" % number
            (folder / f"{number // 1000:04}/{number:08}.jpg").write_bytes(data[:2] + comment + data[2:])
        seconds = []
        for kind in ("folder", *args.kinds.split(",")):
            if (source := folder if kind == "folder" else Path(name, f"photos.{kind}")) != folder:
                writers[kind](folder, source)
            os.sync()
            for path in (
                photos_in(folder) if source == folder else [source]
            ):  # so that each is read from memory
                file_checksum(path)
            command = packline("pack", source, "-o", Path(name, "out"), "--size", SIZE)
            _, samples = watch(command, prefect_environment(Path(name, "prefect")))
            seconds.append(samples[-1].time - samples[0].time)
            print(
                f"{kind}, {bytes_under(source) / 1e9:.1f} GB: {seconds[-1]:.1f} s, "
                f"{seconds[0] / seconds[-1]:.2f} times "
                f"the folder's speed, {max(one.memory for one in samples) / 1e6:,.0f} MB",
                flush=True,
            )
            shutil.rmtree(Path(name, "out"))
            if source != folder:
                source.unlink()


if __name__ == "__main__":
    main()
