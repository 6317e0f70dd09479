"""Peak memory on inputs that are few but heavy, or light but many: python -m benchmarks.memory"""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.commands import output_of, packline
from benchmarks.prefect_server import prefect_environment
from benchmarks.watching import watch

# It writes a source into the folder, and gives the pack's arguments.
Case = Callable[[Path], list[str | Path]]


def _noise(path: Path, edge: int, seed: int) -> None:
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (edge, edge, 3), np.uint8)).save(path)


def long_captions(folder: Path) -> list[str | Path]:
    """400 tiny images with captions of 1 MB"""
    for number in range(400):
        _noise(folder / f"{number}.png", 8, number)
        (folder / f"{number}.txt").write_text(os.urandom(500_000).hex())
    return [folder]


def large_arrays(folder: Path) -> list[str | Path]:
    """A store of 400 arrays of 3 MB, as a source"""
    (folder / "arrays").mkdir()
    for number in range(400):
        np.savez(folder / f"arrays/{number}.npz", values=np.random.default_rng(number).random(375_000))
    command = packline("pack", folder / "arrays", "-o", folder / "store", "--format", "tfrecord")
    output_of(command, prefect_environment(folder / "prefect"))
    return [folder / "store", "--format", "tfrecord"]


def many_copies(folder: Path) -> list[str | Path]:
    """1,000 augmented copies of one image of 1 MB"""
    _noise(folder / "one.png", 600, 0)
    return [folder, "--codec", "png", "--set", "augment={copies: 1000, transforms: [HorizontalFlip]}"]


def label_files(folder: Path) -> list[str | Path]:
    """100,000 small images with YOLO label files of 7 boxes"""
    for name in ("images", "labels"):
        (folder / name).mkdir()
    for number in range(100_000):
        _noise(folder / f"images/{number}.jpg", 32, number)
        rows = (f"{(number + at) % 80} 0.{at + 2}{number} 0.5 0.1 0.2\n" for at in range(7))
        (folder / f"labels/{number}.txt").write_text("".join(rows))
    return [folder, "--size", "24"]


def _coco_with(folder: Path, value: str) -> list[str | Path]:
    _noise(folder / "a.png", 8, 0)
    images = json.dumps([{"id": 1, "file_name": "a.png"}])
    (folder / "a.json").write_text(f'{{"info": {value}, "images": {images}}}')
    return [folder / "a.json"]


def deep_json(folder: Path) -> list[str | Path]:
    """A COCO file nested 100,000 deep"""
    return _coco_with(folder, "[" * 100_000 + "]" * 100_000)


def long_string(folder: Path) -> list[str | Path]:
    """A COCO file with a string of 200 MB"""
    return _coco_with(folder, json.dumps("x" * 200_000_000))


_PACKED: list[Case] = [long_captions, large_arrays, many_copies, label_files]
_REFUSED: list[Case] = [deep_json, long_string]


def main() -> None:
    cases = {case.__name__: case for case in _PACKED + _REFUSED}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}")
    for case in map(cases.__getitem__, parser.parse_args().cases or cases):
        with tempfile.TemporaryDirectory(prefix="packline-memory-") as name:
            (source := Path(name, "source")).mkdir()
            command = packline("pack", *case(source), "-o", Path(name, "out"))
            _, samples = watch(
                command, prefect_environment(Path(name, "prefect")), status=int(case in _REFUSED)
            )
        peak, seconds = max(one.memory for one in samples), samples[-1].time - samples[0].time
        print(
            f"{case.__doc__}: {'refused, ' * (case in _REFUSED)}{peak / 1e6:,.0f} MB, {seconds:.0f} s",
            flush=True,
        )


if __name__ == "__main__":
    main()
