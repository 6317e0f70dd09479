"""Read the same JPEGs through four readers in turn: python -m benchmarks.reading PHOTOS"""

import argparse
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import lmdb

from benchmarks.commands import SIZE, Command, output_of, packline
from benchmarks.peers.environments import QUIET, programs_of
from benchmarks.prefect_server import prefect_environment


def _unpack(store: Path, folder: Path) -> None:
    folder.mkdir()
    with lmdb.open(str(store), readonly=True, lock=False) as opened, opened.begin() as transaction:
        for key, value in transaction.cursor():
            if bytes(key).startswith(b"%d-" % SIZE):
                (folder / f"{bytes(key).decode()}.jpg").write_bytes(value)


def litdata_copy(out: Path, chunk_bytes: int = 64_000_000) -> Path:
    jpegs, chunks = out.with_name("jpegs"), out.with_name("chunks")
    _unpack(out / "train", jpegs)
    command: Command = [programs_of("litdata") / "python", "-m", "benchmarks.peers.litdata_convert"]
    output_of([*command, jpegs, chunks, chunk_bytes], dict(os.environ) | QUIET)
    return chunks


def race(readers: Mapping[str, list[str]], runs: int, before_each: Callable[[], None] = lambda: None) -> None:
    """Each reader has its arguments for `benchmarks.epoch`."""
    epochs: dict[str, list[dict[str, Any]]] = {name: [] for name in readers}
    for _ in range(runs):
        for name, arguments in readers.items():
            before_each()
            python = programs_of("litdata") / "python" if name == "LitData" else sys.executable
            printed = output_of(
                [python, "-m", "benchmarks.epoch", name, *arguments], dict(os.environ) | QUIET
            )
            epochs[name].append(json.loads(printed.splitlines()[-1]))
    for name, own in epochs.items():
        rate = statistics.median(one["images"] / one["seconds"] for one in own)
        memory = " then ".join(f"{megabytes:.0f}" for megabytes in own[-1]["megabytes"])
        print(
            f"{name:<18}{rate:7,.0f} a second, the first batch in {own[-1]['first']:.2f} s, "
            f"{own[-1]['images']:,} images, {own[-1]['loopback'] / 1e6:,.0f} MB over loopback, {memory} MB in all"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="packline-reading-") as folder:
        out = Path(folder, "out")
        pack = packline("pack", args.photos.resolve(), "-o", out, "--size", SIZE)
        output_of(pack, prefect_environment(Path(folder, "prefect")))
        readers = {name: [str(out)] for name in ("packline loader", "packline.open", "lmdb and Pillow")}
        race(readers | {"LitData": [str(litdata_copy(out))]}, args.runs)


if __name__ == "__main__":
    main()
