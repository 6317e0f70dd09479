"""What the fault campaigns pack, and how they read it back with no code of packline's."""

import hashlib
import os
import random
import tarfile
from contextlib import suppress
from pathlib import Path

import lmdb
from PIL import Image

SHARD_RECORDS = 5
FLAGS = {
    "lmdb": "--size 16,32",
    "tfrecord": f"--size 32 --set output.shard_records={SHARD_RECORDS}",
    "webdataset": f"--size 32 --set output.shard_records={SHARD_RECORDS}",
    "folder": "--size 32",
    "virtex": "--size 32",
    "cn-clip": "--size 32",
    "infinitygan": "--size 32",
    "diffae": "--size 32",
    "stylegan2": "--size 16,32",
    "yolo": "--size 32",
    "coco": "--size 32",
    "tf-detection": f"--size 32 --set output.shard_records={SHARD_RECORDS}",
    "basicsr": "--size 32",
    "parquet": f"--size 32 --set output.shard_records={SHARD_RECORDS}",
    "imagefolder": "--size 32",
}
WITH_BOXES = ("yolo", "coco", "tf-detection")
SHARD_SUFFIXES = (".tfr", ".tar", ".parquet")
UNREADABLE = "unreadable"

# The digest of each file in a store, by its name, and of each value in an LMDB, by `<file>/<key>`.
Contents = dict[str, str]


def write_photo(path: Path, seed: int, padded_to: int = 0, form: str = "") -> None:
    """Padding makes a small picture count as a large one, so that a few fill a chunk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    corners = Image.frombytes("RGB", (6, 6), random.Random(seed).randbytes(108))
    corners.resize((64, 48), Image.Resampling.BICUBIC).save(path, "JPEG")
    if padded_to:
        os.truncate(path, padded_to)
    box = f"{seed % 3} 0.5 0.5 0.{20 + seed % 70} 0.25"
    path.with_suffix(".txt").write_text(box if form in WITH_BOXES else f"picture {seed}")


def write_source(folder: Path, count: int, padded_to: int = 0, form: str = "") -> Path:
    for number in range(count):
        write_photo(folder / f"{number:04}.jpg", number, padded_to, form)
    return folder


def pack_command(source: Path, output: Path, form: str, *more: str) -> list[str]:
    return ["pack", str(source), "-o", str(output), "--format", form, *FLAGS[form].split(), *more]


def stores_in(output: Path) -> list[Path]:
    return sorted([*output.glob("train*"), *output.glob("val*"), *output.glob("serialized_*")])


def files_of(store: Path) -> list[Path]:
    return [store] if store.is_file() else sorted(filter(Path.is_file, store.rglob("*")))


def is_lmdb(file: Path) -> bool:
    return file.suffix in (".mdb", ".lmdb")


def digest(value: bytes) -> str:
    return hashlib.sha1(value).hexdigest()


def read_store(store: Path) -> Contents:
    found: Contents = {}
    for file in files_of(store):
        name = str(file.relative_to(store))
        if is_lmdb(file):
            found |= {f"{name}/{key}": value for key, value in _read_lmdb(file).items()}
        else:
            read = {".tar": _digest_of_tar, ".parquet": _digest_of_parquet}.get(file.suffix)
            found[name] = read(file) if read else digest(file.read_bytes())
    return found


def read_output(output: Path) -> dict[str, Contents]:
    return {store.name: read_store(store) for store in stores_in(output)}


def _digest_of_tar(file: Path) -> str:
    """Of its length and members. No reader sees the padding between them."""
    seen: list[object] = [file.stat().st_size]
    with suppress(tarfile.TarError), tarfile.open(file, "r:") as archive:
        for member in archive:
            data = archive.extractfile(member)
            seen.append((member.name, data and data.read()))
        seen.append(file.read_bytes()[archive.offset :])
    return digest(repr(seen).encode())


def _digest_of_parquet(file: Path) -> str:
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(file).read(use_threads=False)
        return digest(repr([table.schema.metadata, table.to_pylist()]).encode())
    except Exception:
        return UNREADABLE


def _read_lmdb(file: Path) -> Contents:
    """Readers count an LMDB, walk it or look keys up, so this does all three."""
    found = {UNREADABLE: "yes"}
    with (
        suppress(lmdb.Error, MemoryError),
        lmdb.open(str(file), subdir=False, readonly=True, lock=False) as env,
        env.begin() as transaction,
    ):
        walk_levels = 0
        for key, value in transaction.cursor():
            walk_levels += 1
            if transaction.get(key) == value:
                found[bytes(key).decode(errors="surrogateescape")] = digest(bytes(value))
        if walk_levels == env.stat()["entries"] == len(found) - 1:
            del found[UNREADABLE]
    return found
