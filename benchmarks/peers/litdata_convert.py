"""Put JPEGs, as they are, in LitData's format: python -m benchmarks.peers.litdata_convert JPEGS OUT BYTES"""

import sys
from pathlib import Path
from typing import Any

from PIL import Image

from benchmarks.peers.pillow_work import photos_in


def as_jpeg(path: str) -> dict[str, Any]:
    """LitData stores such an image as its file's bytes, and decodes it with torchvision."""
    return {"image": Image.open(path)}


def main() -> None:
    from litdata import optimize

    paths = list(map(str, photos_in(Path(sys.argv[1]))))
    optimize(
        as_jpeg,
        paths,
        output_dir=sys.argv[2],
        chunk_bytes=int(sys.argv[3]),
        num_workers=2,
        start_method="fork",
    )


if __name__ == "__main__":
    main()
