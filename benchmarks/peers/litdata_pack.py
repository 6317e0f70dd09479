"""LitData's `optimize`: python -m benchmarks.peers.litdata_pack PHOTOS OUT --workers 2"""

import argparse
import functools
from pathlib import Path
from typing import Any

from benchmarks.peers.pillow_work import cover, photos_in


def encoded(path: str, size: int, codec: str, quality: int) -> dict[str, Any]:
    return {"image": cover(Path(path), size, codec, quality)}


def main() -> None:
    from litdata import optimize

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("out")
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--codec", default="jpeg")
    parser.add_argument("--quality", type=int, default=95)
    parser.add_argument("--workers", type=int, required=True)
    args = parser.parse_args()
    optimize(
        functools.partial(encoded, size=args.size, codec=args.codec, quality=args.quality),
        inputs=list(map(str, photos_in(args.photos))),
        output_dir=args.out,
        num_workers=args.workers,
        chunk_bytes="64MB",
        start_method="fork",  # or each worker would load torch again
    )


if __name__ == "__main__":
    main()
