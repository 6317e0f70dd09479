"""Batches of mixed sizes, and random crops beside DALI and ImageFolder: python -m benchmarks.batches PHOTOS"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.commands import SIZE, output_of, packline
from benchmarks.prefect_server import prefect_environment
from benchmarks.reading import race, unpack_jpegs


def _read_files(folder: Path) -> None:
    """So that no reader pays for a cold disk."""
    for path in filter(Path.is_file, folder.rglob("*")):
        path.read_bytes()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder that benchmarks.grow has filled")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--folder", type=Path, help="keeps the packed photos for the next time")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="packline-batches-") as scratch:
        folder = (args.folder or Path(scratch)).resolve()
        square, mixed, files = (folder / name for name in ("square", "mixed", "files"))
        if not files.exists():
            for output, mode in ((square, "cover"), (mixed, "short_edge")):
                pack = packline("pack", args.photos.resolve(), "-o", output, "--size", SIZE, "--resize", mode)
                output_of(pack, prefect_environment(folder / "prefect"))
            unpack_jpegs(square / "train", files / "photos")
        readers = {"packline loader, square": square, "packline loader, mixed": mixed}
        readers |= {f"packline loader, {library}": square for library in ("albumentations", "torchvision")}
        readers |= dict.fromkeys(("DALI", "ImageFolder"), files)
        race({name: [str(path)] for name, path in readers.items()}, args.runs, partial(_read_files, folder))


if __name__ == "__main__":
    main()
