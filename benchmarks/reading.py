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

from benchmarks import epoch
from benchmarks.commands import SIZE, Command, importing_from, output_of, packline
from benchmarks.peers.environments import QUIET, programs_of
from benchmarks.prefect_server import prefect_environment

_OTHER = "the other checkout"


def unpack_jpegs(store: Path, folder: Path) -> None:
    folder.mkdir(parents=True)
    with lmdb.open(str(store), readonly=True, lock=False) as opened, opened.begin() as transaction:
        for key, value in transaction.cursor():
            if bytes(key).startswith(b"%d-" % SIZE):
                (folder / f"{bytes(key).decode()}.jpg").write_bytes(value)


def litdata_copy(out: Path, chunk_bytes: int = 64_000_000) -> Path:
    jpegs, chunks = out.with_name("jpegs"), out.with_name("chunks")
    unpack_jpegs(out / "train", jpegs)
    command: Command = [programs_of("litdata") / "python", "-m", "benchmarks.peers.litdata_convert"]
    output_of([*command, jpegs, chunks, chunk_bytes], dict(os.environ) | QUIET)
    return chunks


def race(
    readers: Mapping[str, list[str]],
    runs: int,
    before_each: Callable[[], None] = lambda: None,
    other: Path | None = None,
) -> None:
    """Each reader has its arguments for `benchmarks.epoch`. The one named `_OTHER` is that checkout's."""
    epochs: dict[str, list[dict[str, Any]]] = {name: [] for name in readers}
    for _ in range(runs):
        for name, arguments in readers.items():
            before_each()
            python = programs_of(name.lower()) / "python" if name in ("LitData", "DALI") else sys.executable
            own = importing_from(other) if other and name == _OTHER else {}
            command: Command = [python, "-P", epoch.__file__, "packline.open" if own else name, *arguments]
            printed = output_of(command, dict(os.environ) | QUIET | own)
            epochs[name].append(json.loads(printed.splitlines()[-1]))
    for name, measured in epochs.items():
        rate = statistics.median(one["images"] / one["seconds"] for one in measured)
        last = measured[-1]
        memory = " then ".join(f"{megabytes:.0f}" for megabytes in last["megabytes"])
        print(
            f"{name:<34}{rate:7,.0f} a second, the first batch in {last['first']:.2f} s, "
            f"{last['images']:,} images, {last['loopback'] / 1e6:,.0f} MB over loopback, {memory} MB in all"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument(
        "--other", type=lambda path: Path(path).resolve(), help="a checkout, whose packline.open runs too"
    )
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="packline-reading-") as folder:
        out = Path(folder, "out")
        pack = packline("pack", args.photos.resolve(), "-o", out, "--size", SIZE)
        output_of(pack, prefect_environment(Path(folder, "prefect")))
        readers = {name: [str(out)] for name in ("packline loader", "packline.open", "lmdb and Pillow")}
        if args.other:
            theirs = Path(folder, "other")
            pack = packline("pack", args.photos.resolve(), "-o", theirs, "--size", SIZE)
            output_of(pack, prefect_environment(Path(folder, "prefect")) | importing_from(args.other))
            readers[_OTHER] = [str(theirs)]
        race(readers | {"LitData": [str(litdata_copy(out))]}, args.runs, other=args.other)


if __name__ == "__main__":
    main()
