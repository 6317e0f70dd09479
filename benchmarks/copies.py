"""Plant copies among unrelated photos, and count what the search finds: python -m benchmarks.copies PHOTOS"""

import argparse
import io
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.peers.pillow_work import photos_in
from packline.core.pixel_settings import PixelSettings
from packline.dataset.duplicates.search import group
from packline.dataset.hashing import content_hash
from packline.imaging.render import render

_PLANTED, _LEAST_FOUND = 50, 48


def _copy(data: bytes, *, halved: bool) -> bytes:
    image = Image.open(io.BytesIO(data)).convert("RGB")
    image = image.resize((image.width // 2, image.height // 2)) if halved else image
    image.save(out := io.BytesIO(), "JPEG", quality=75 if halved else 40)
    return out.getvalue()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    files = [path.read_bytes() for path in photos_in(parser.parse_args().photos)]
    count, held = len(files), True
    files += [_copy(data, halved=number % 2 == 1) for number, data in enumerate(files[:_PLANTED])]
    for sizes in ((), (256,), (32,)):
        made = [render(data, PixelSettings(mode="cover" if sizes else "none", sizes=sizes)) for data in files]
        pictures = [
            (content_hash(data), one.width, one.height, one.thumbnail)
            for data, one in zip(files, made, strict=True)
        ]
        leaders = group(pictures, Path(tempfile.gettempdir())).same_picture
        found = np.count_nonzero(leaders[count:] == np.arange(len(files) - count))
        others = np.count_nonzero(leaders != np.arange(len(files))) - found
        print(
            f"size {sizes[0] if sizes else 'none'}: found {found} of {len(files) - count}, paired {others} others"
        )
        held &= bool(found >= _LEAST_FOUND and not others)
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
