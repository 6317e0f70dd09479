"""Read the same JPEGs through three readers in turn: python -m benchmarks.reading PHOTOS"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import lmdb

from benchmarks.commands import SIZE, output_of, packline
from benchmarks.peers.environments import QUIET, programs_of
from benchmarks.prefect_server import prefect_environment


def _unpack(store: Path, folder: Path) -> None:
    folder.mkdir()
    with lmdb.open(str(store), readonly=True, lock=False) as opened, opened.begin() as transaction:
        for key, value in transaction.cursor():
            if bytes(key).startswith(b"%d-" % SIZE):
                (folder / f"{bytes(key).decode()}.jpg").write_bytes(value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    environment, litdata = dict(os.environ) | QUIET, programs_of("litdata") / "python"
    with tempfile.TemporaryDirectory(prefix="packline-reading-") as folder:
        out, jpegs, chunks = (Path(folder, name) for name in ("out", "jpegs", "chunks"))
        pack = packline("pack", args.photos.resolve(), "-o", out, "--size", SIZE)
        output_of(pack, prefect_environment(Path(folder, "prefect")))
        _unpack(out / "train", jpegs)
        output_of([litdata, "-m", "benchmarks.peers.litdata_convert", jpegs, chunks], environment)
        own = Path(sys.executable)
        readers = {"lmdb and Pillow": (own, out), "packline": (own, out), "LitData": (litdata, chunks)}
        epochs: dict[str, list[dict[str, Any]]] = {name: [] for name in readers}
        for _ in range(args.runs):
            for name, (python, store) in readers.items():
                printed = output_of([python, "-m", "benchmarks.epoch", name, store], environment)
                epochs[name].append(json.loads(printed.splitlines()[-1]))
    rates = {
        name: statistics.median(one["images"] / one["seconds"] for one in own) for name, own in epochs.items()
    }
    for name, rate in rates.items():
        memory = " then ".join(f"{megabytes:.0f}" for megabytes in epochs[name][-1]["megabytes"])
        print(
            f"{name:<18}{rate:7,.0f} a second{rate / rates['lmdb and Pillow']:6.2f}x   a worker has {memory} MB"
        )


if __name__ == "__main__":
    main()
