"""What boxes add to a pack of the same photos: python -m benchmarks.boxes PHOTOS"""

import argparse
import random
import shutil
import statistics
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.commands import SIZE, packline, seconds_of
from benchmarks.peers.pillow_work import photos_in
from benchmarks.prefect_server import prefect_environment

_BOXES = 7  # COCO's average


def _write_yolo(photos: list[Path], folder: Path) -> None:
    dice = random.Random(0)
    for name in ("images", "labels"):
        (folder / name).mkdir(parents=True)
    for number, photo in enumerate(photos):
        shutil.copy(photo, folder / f"images/{number}{photo.suffix}")
        rows = (
            [
                dice.randrange(80),
                *(round(dice.uniform(*ends), 6) for ends in [(0.2, 0.8)] * 2 + [(0.02, 0.4)] * 2),
            ]
            for _ in range(_BOXES)
        )
        (folder / f"labels/{number}.txt").write_text("".join(f"{' '.join(map(str, row))}\n" for row in rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    args, seconds = parser.parse_args(), defaultdict(list)
    with tempfile.TemporaryDirectory(prefix="packline-boxes-") as name:
        folder = Path(name)
        _write_yolo(photos_in(args.photos), folder / "yolo")
        sources = [("without", folder / "yolo/images"), ("with", folder / "yolo")]
        for run in range(args.runs):
            for title, source in sources[:: -1 if run % 2 else 1]:
                command = packline("pack", source, "-o", folder / "out", "--size", SIZE)
                seconds[title].append(seconds_of(command, prefect_environment(folder / "prefect")))
                shutil.rmtree(folder / "out")
    without, boxed = map(statistics.median, seconds.values())
    print(f"Without boxes {without:.1f} s, with {_BOXES} a photo {boxed:.1f} s: {boxed / without:.2f} times")


if __name__ == "__main__":
    main()
