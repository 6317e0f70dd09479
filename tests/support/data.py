"""Small inputs, and ways to look at stores that share no code with packline."""

import hashlib
import io
import os

import lmdb
import numpy as np
from PIL import Image


def photo(seed, size=(48, 36), kind="JPEG"):
    """The bytes of a smooth picture that no other seed gives."""
    corners = np.random.default_rng(seed).integers(0, 256, (4, 4, 3), np.uint8)
    out = io.BytesIO()
    Image.fromarray(corners).resize(size, Image.Resampling.BICUBIC).save(out, kind)
    return out.getvalue()


def write_photos(folder, numbers, *, captions=False, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(numbers) if isinstance(numbers, int) else numbers:
        (folder / f"{number:04}.jpg").write_bytes(photo(number, **options))
        if captions:
            (folder / f"{number:04}.txt").write_text(f"picture {number}")
    return folder


def pixels_of(value):
    return np.asarray(Image.open(io.BytesIO(value)).convert("RGB"))


def lmdb_entries(path):
    with lmdb.open(str(path), subdir=path.is_dir(), readonly=True, lock=False) as env, env.begin() as txn:
        return {key.decode(): value for key, value in txn.cursor()}


def edit_lmdb(path, changes):
    """Put each value under its key, or delete the key where the value is None."""
    options = {"subdir": path.is_dir() or not path.suffix, "lock": False, "map_size": 1 << 30}
    with lmdb.open(str(path), **options) as env, env.begin(write=True) as txn:
        for key, value in changes.items():
            if value is None:
                assert txn.delete(key.encode())
            else:
                txn.put(key.encode(), value)


def stored(output):
    """Everything in an output's stores, by content: each LMDB's entries and each other file's bytes."""
    found = {}
    for folder, inner, files in os.walk(output):
        inner[:] = [name for name in inner if name not in (".work", "index")]
        for path in (output / os.path.relpath(folder, output) / name for name in files):
            name = str(path.relative_to(output))
            if path.suffix in (".mdb", ".lmdb"):
                found |= {f"{name}:{key}": _digest(value) for key, value in lmdb_entries(path).items()}
            elif not name.startswith(("manifest.", "report.")):
                found[name] = _digest(path.read_bytes())
    return found


def _digest(value):
    return hashlib.sha1(value).hexdigest()
