"""Grow a folder of photos to N distinct pictures: python -m benchmarks.grow PHOTOS OUT --count N

Each picture has the size, JPEG tables and subsampling of one original, so it costs as much to decode.
It is a mosaic of four shifted photos, so that none is a near copy of another.
"""

import argparse
import functools
import random
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from PIL import Image, JpegImagePlugin

from benchmarks.peers.pillow_work import photos_in
from packline.workers.cores import usable_cores

# Neighbouring pictures draw on the same few photos, which are then decoded only once.
BATCH, PHOTOS_A_BATCH = 32, 8


def _path(out: Path, number: int) -> Path:
    return out / f"{number:08}.jpg"


def _look(path: Path) -> tuple[tuple[int, int], dict[str, Any]]:
    """Return a photo's size, and the options that save a JPEG like it."""
    with Image.open(path) as image:
        if not isinstance(image, JpegImagePlugin.JpegImageFile):
            return image.size, {"quality": 95}
        return image.size, {
            "qtables": image.quantization,
            "subsampling": JpegImagePlugin.get_sampling(image),
            "progressive": "progressive" in image.info,
        }


def _piece(photo: Image.Image, size: tuple[int, int], rng: random.Random) -> Image.Image:
    """Cut a piece from anywhere, wrapping round. It isn't resized, so it keeps the photo's grain."""
    piece = Image.new("RGB", size)
    left, top = rng.randrange(photo.width), rng.randrange(photo.height)
    for x in range(-left, size[0], photo.width):
        for y in range(-top, size[1], photo.height):
            piece.paste(photo, (x, y))
    return piece.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if rng.random() < 0.5 else piece


def _grow_batch(photos: list[Path], out: Path, seed: int, numbers: list[int]) -> None:
    chosen = random.Random(f"{seed} batch {numbers[0] // BATCH}").sample(
        photos, min(PHOTOS_A_BATCH, len(photos))
    )
    material = []
    for path in chosen:
        with Image.open(path) as image:
            material.append(image.convert("RGB"))
    for number in numbers:
        rng = random.Random(f"{seed} picture {number}")
        (width, height), options = _look(photos[number % len(photos)])
        x, y = round(width * rng.uniform(0.3, 0.7)), round(height * rng.uniform(0.3, 0.7))
        mosaic = Image.new("RGB", (width, height))
        for left, across in ((0, x), (x, width - x)):
            for top, down in ((0, y), (y, height - y)):
                mosaic.paste(_piece(rng.choice(material), (across, down), rng), (left, top))
        unfinished = out / f".{number:08}.part"
        mosaic.save(unfinished, "JPEG", **options)
        unfinished.replace(_path(out, number))


def grow(source: Path, out: Path, count: int, seed: int = 0) -> int:
    """Make pictures 0 to count - 1 in `out`, and return how many were not there yet."""
    photos = [path for path in photos_in(source) if out.resolve() not in path.resolve().parents]
    if not photos:
        raise SystemExit(f"{out} holds the photos themselves: name another folder for the pictures.")
    out.mkdir(parents=True, exist_ok=True)
    batches: dict[int, list[int]] = {}
    for number in range(count):
        if not _path(out, number).exists():
            batches.setdefault(number // BATCH, []).append(number)
    with ProcessPoolExecutor(usable_cores()) as pool:
        list(pool.map(functools.partial(_grow_batch, photos, out, seed), batches.values()))
    return sum(map(len, batches.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    made = grow(args.photos, args.out, args.count, args.seed)
    print(f"{args.out}: {made} pictures made, {args.count - made} already there")


if __name__ == "__main__":
    main()
