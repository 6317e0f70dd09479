"""What a hand-written packer does with each photo. It needs only Pillow, so any peer can import it."""

import io
import os
from pathlib import Path

from PIL import Image

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


def photos_in(folder: Path) -> list[Path]:
    found = sorted(
        os.path.join(parent, name)
        for parent, _, names in os.walk(folder)
        for name in names
        if name.lower().endswith(SUFFIXES) and name[0] != "."
    )
    if not found:
        raise SystemExit(f"There are no photos in {folder}: name a folder of JPEG, PNG or WebP files.")
    return list(map(Path, found))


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
