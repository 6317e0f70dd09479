"""How far the tuned path is from the exact one: python -m benchmarks.fidelity FOLDER"""

import argparse
import io
import statistics
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.peers.pillow_work import photos_in
from packline.core.pixel_settings import Codec, Mode, PixelSettings
from packline.imaging.render import render
from packline.imaging.stored import decode_stored
from tests.support.psnr import psnr

MODES: tuple[Mode, ...] = ("cover", "crop", "short_edge", "long_edge", "stretch", "pad")
CODECS: tuple[tuple[Codec, int], ...] = (("jpeg", 95), ("webp", 90), ("png", 95))
LEAST_PSNR, LEAST_MEDIAN_PSNR = 40, 50
MOST_GROWTH, MOST_LOSS = 0.06, 0.3


def compare_pixels(photos: list[bytes], mode: Mode, sizes: tuple[int, ...]) -> bool:
    scores: dict[int, list[float]] = {size: [] for size in sizes}
    exact = PixelSettings(mode=mode, sizes=sizes, codec="raw", exact=True)
    for photo in photos:
        for size, reference in zip(sizes, render(photo, exact).values, strict=True):
            # Alone, a size gets the smallest decode that it allows: the worst case.
            (ours,) = render(photo, replace(exact, sizes=(size,), exact=False)).values
            scores[size].append(psnr(decode_stored(ours), decode_stored(reference)))
    for size, found in scores.items():
        print(f"{mode:<11}{size:>5}  least {min(found):5.1f} dB  median {statistics.median(found):5.1f} dB")
    return all(min(s) >= LEAST_PSNR and statistics.median(s) >= LEAST_MEDIAN_PSNR for s in scores.values())


def compare_encoder(originals: list[bytes], codec: Codec, quality: int) -> bool:
    sizes, losses = [0, 0], []
    for raw in originals:
        ours, pillows = (
            render(raw, PixelSettings(codec=codec, quality=quality, exact=exact)).values[0]
            for exact in (False, True)
        )
        sizes[0] += len(ours)
        sizes[1] += len(pillows)
        scores = [psnr(np.asarray(Image.open(io.BytesIO(v))), decode_stored(raw)) for v in (pillows, ours)]
        losses.append(0 if scores[0] == scores[1] else scores[0] - scores[1])
    growth, loss = sizes[0] / sizes[1] - 1, statistics.mean(losses)
    print(f"{codec:<5} against Pillow's defaults: {growth:+.1%} bytes, {-loss:+.2f} dB")
    return growth <= MOST_GROWTH and loss <= MOST_LOSS


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sizes", default="64,128,256,512")
    parser.add_argument("--modes", default=",".join(MODES))
    args = parser.parse_args()
    photos = [path.read_bytes() for path in photos_in(args.folder)]
    sizes = tuple(sorted(int(size) for size in args.sizes.split(",")))
    held = [compare_pixels(photos, mode, sizes) for mode in MODES if mode in args.modes.split(",")]
    small = [render(p, PixelSettings(mode="cover", sizes=(256,), codec="raw")).values[0] for p in photos]
    held += [compare_encoder(small, codec, quality) for codec, quality in CODECS]
    print(f"{len(photos)} photos: the bounds {'hold' if all(held) else 'do NOT hold'}")
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
