"""The floor: read, decode and encode each photo, and resize, store and check nothing.

python -m benchmarks.peers.codec_floor PHOTOS WORKERS
"""

import io
import sys
from multiprocessing import Pool
from pathlib import Path

import simplejpeg
from PIL import Image

from benchmarks.peers.pillow_work import photos_in

_DECODED, _CROP = 768, 256


def work(path: Path) -> int:
    pixels = simplejpeg.decode_jpeg(path.read_bytes(), min_width=_DECODED, min_height=_DECODED)
    Image.fromarray(pixels[:_CROP, :_CROP]).save(out := io.BytesIO(), "JPEG", quality=95)
    return out.tell()


def main() -> None:
    with Pool(int(sys.argv[2])) as pool:
        pool.map(work, photos_in(Path(sys.argv[1])), chunksize=16)


if __name__ == "__main__":
    main()
