"""The CPU time of each step for one photo, and the floor that the codecs set: python -m benchmarks.floor PHOTOS"""

import argparse
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.commands import SIZE
from benchmarks.contenders import QUALITY
from benchmarks.peers.pillow_work import photos_in
from packline.core.pixel_settings import PixelSettings
from packline.imaging import fast, jpeg, thumbnails
from packline.imaging.encode import encode
from packline.imaging.geometry import compute_placements

_ROUNDS = 5


def _steps(data: bytes) -> dict[str, Callable[[], Any]]:
    header = jpeg.read_header(data)
    (placement,) = compute_placements(
        (header.width, header.height), 1, PixelSettings(mode="cover", sizes=(SIZE,))
    )
    shrink = fast.decode_shrink([placement])
    pixels = jpeg.decode(data, header, "RGBX", shrink)
    assert pixels is not None
    resize = partial(fast.resize, fast.as_image(pixels), placement, "lanczos", shrink)
    small = resize()
    return {
        "Huffman decoding alone": partial(jpeg.is_whole, data, header),
        "decode": partial(jpeg.decode, data, header, "RGBX", shrink),
        "resize": resize,
        "thumbnail": partial(thumbnails.from_resized, small, placement),
        **{
            f"encode {codec}": partial(encode, small, codec, quality, exact=False)
            for codec, quality in QUALITY.items()
        },
    }


def _milliseconds(calls: Sequence[Callable[[], Any]]) -> float:
    started = time.process_time()
    for call in calls:
        call()
    return 1000 * (time.process_time() - started) / len(calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="a folder of RGB JPEGs")
    parser.add_argument("--count", type=int, default=200)
    args = parser.parse_args()
    fast.reuse_freed_memory()
    steps = [_steps(path.read_bytes()) for path in photos_in(args.photos)[: args.count]]
    for name in steps[0]:
        print(f"{name:<24}{min(_milliseconds([one[name] for one in steps]) for _ in range(_ROUNDS)):7.2f} ms")


if __name__ == "__main__":
    main()
