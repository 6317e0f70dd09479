"""The peer to beat: a process pool, Pillow's Lanczos, and batched LMDB writes. It verifies nothing.

python -m benchmarks.plain_script PHOTOS OUT --size 256 --codec jpeg --quality 95
"""

import argparse
import functools
import io
import itertools
from multiprocessing import Pool
from pathlib import Path

import lmdb
from PIL import Image

from benchmarks.grow import photos_in
from packline.workers.cores import usable_cores

RECORDS_A_TRANSACTION = 1000


def cover(path: Path, size: int, codec: str, quality: int) -> bytes:
    with Image.open(path) as photo:
        photo.load()
        image = photo if photo.mode == "RGB" else photo.convert("RGB")
        width, height = (int(size * edge / min(image.size)) for edge in image.size)
        left, top = round((width - size) / 2), round((height - size) / 2)
        image = image.resize((width, height), Image.Resampling.LANCZOS)
    out = io.BytesIO()
    image.crop((left, top, left + size, top + size)).save(out, codec, quality=quality)
    return out.getvalue()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--codec", choices=("jpeg", "webp", "png"), default="jpeg")
    parser.add_argument("--quality", type=int, default=95)
    args = parser.parse_args()
    paths = photos_in(args.photos)
    work = functools.partial(cover, size=args.size, codec=args.codec, quality=args.quality)
    with Pool(usable_cores()) as pool, lmdb.open(str(args.out), map_size=1 << 40) as store:
        records = enumerate(pool.imap(work, paths, chunksize=min(16, 1 + len(paths) // 100)))
        while batch := list(itertools.islice(records, RECORDS_A_TRANSACTION)):
            with store.begin(write=True) as transaction:
                for index, value in batch:
                    transaction.put(f"{args.size}-{index:08}".encode(), value)
        with store.begin(write=True) as transaction:
            transaction.put(b"length", str(len(paths)).encode())


if __name__ == "__main__":
    main()
