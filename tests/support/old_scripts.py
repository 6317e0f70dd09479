"""Stores as the replaced scripts leave them, written with lmdb, pickle and Pillow alone."""

import base64
import hashlib
import io
import pickle

from PIL import Image

from tests.support.data import edit_lmdb, photo, pixels_of


def cropped(data, size):
    """A PNG of the centre of an image that is large enough."""
    image, out = Image.open(io.BytesIO(data)).convert("RGB"), io.BytesIO()
    left, top = (round((edge - size) / 2) for edge in image.size)
    image.crop((left, top, left + size, top + size)).save(out, "PNG")
    return out.getvalue()


def write_lmdb(path, entries):
    path.parent.mkdir(parents=True, exist_ok=True)
    edit_lmdb(path, entries)
    return path


def write_numbered(path, numbers, *, length, digits=8, sizes=(16,), first=0):
    """Record n is the centre of `photo(first + n)`."""
    entries = {f"{size}-{n:0{digits}}": cropped(photo(first + n), size) for size in sizes for n in numbers}
    return write_lmdb(path, entries | ({} if length is None else {"length": str(length).encode()}))


def write_pngs(path, numbers):
    path.mkdir(parents=True)
    for number in numbers:
        (path / f"16-{number:08}.png").write_bytes(cropped(photo(number), 16))
    return path


def write_virtex(path, numbers):
    records = {str(n): (500 + n, pixels_of(photo(n)), [f"picture {n}"]) for n in numbers}
    return write_lmdb(path, {key: pickle.dumps(record) for key, record in records.items()})


def write_cn_clip(path, count):
    images = {str(n): base64.urlsafe_b64encode(photo(n)) for n in range(count)}
    pairs = {str(n): pickle.dumps((n, 70 + n, f"picture {n}")) for n in range(count)}
    write_lmdb(path / "imgs", images | {"num_images": str(count).encode()})
    write_lmdb(path / "pairs", pairs | {"num_samples": str(count).encode()})
    return path


def write_lsun(path, count):
    """Record n, in key order, is `photo(n)`."""
    keys = sorted(hashlib.sha1(bytes([n])).hexdigest() for n in range(count))
    return write_lmdb(path, {key: photo(n) for n, key in enumerate(keys)})
