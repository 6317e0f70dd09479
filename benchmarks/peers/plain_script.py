"""The peer to beat: a process pool, Pillow's Lanczos, and batched LMDB writes. It verifies nothing.

python -m benchmarks.peers.plain_script PHOTOS OUT --size 256 --codec jpeg --quality 95
"""

import argparse
import functools
import itertools
from multiprocessing import Pool
from pathlib import Path

import lmdb

from benchmarks.peers.pillow_work import cover, photos_in

RECORDS_A_TRANSACTION = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--codec", choices=("jpeg", "webp", "png"), default="jpeg")
    parser.add_argument("--quality", type=int, default=95)
    parser.add_argument("--workers", type=int)
    args = parser.parse_args()
    paths = photos_in(args.photos)
    work = functools.partial(cover, size=args.size, codec=args.codec, quality=args.quality)
    with Pool(args.workers) as pool, lmdb.open(str(args.out), map_size=1 << 40) as store:
        records = enumerate(pool.imap(work, paths, chunksize=min(16, 1 + len(paths) // 100)))
        while batch := list(itertools.islice(records, RECORDS_A_TRANSACTION)):
            with store.begin(write=True) as transaction:
                for index, value in batch:
                    transaction.put(f"{args.size}-{index:08}".encode(), value)
        with store.begin(write=True) as transaction:
            transaction.put(b"length", str(len(paths)).encode())


if __name__ == "__main__":
    main()
