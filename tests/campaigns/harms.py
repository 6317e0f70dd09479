"""The ways in which the damage campaign harms a store."""

import os
import random
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import lmdb

from tests.support.specimens import SHARD_SUFFIXES, files_of, is_lmdb

_PAGE = 4096

Harm = Callable[[Path, random.Random], None]


def inflict(harm: Harm, store: Path, dice: random.Random) -> None:
    """Harm a store or its index, and prove that bytes changed."""

    def files() -> dict[Path, bytes]:
        return {file: file.read_bytes() for file in files_of(store.parent)}

    before = files()
    harm(store, dice)
    assert files() != before, f"{harm.__name__} changed no byte"


def _flipped(data: bytes, place: int, dice: random.Random) -> bytes:
    return data[:place] + bytes([data[place] ^ dice.randrange(1, 256)]) + data[place + 1 :]


def _lmdb(store: Path, dice: random.Random) -> Path:
    return dice.choice(list(filter(is_lmdb, files_of(store))))


@contextmanager
def _editing(store: Path, dice: random.Random) -> Iterator[tuple[Any, bytes, bytes]]:
    """A write transaction, and two of the keys."""
    with lmdb.open(str(_lmdb(store, dice)), subdir=False, lock=False) as env, env.begin(write=True) as edit:
        one, other = dice.sample([bytes(key) for key, _ in edit.cursor()], 2)
        yield edit, one, other


def delete_key(store: Path, dice: random.Random) -> None:
    with _editing(store, dice) as (edit, key, _):
        edit.delete(key)


def alter_value(store: Path, dice: random.Random) -> None:
    with _editing(store, dice) as (edit, key, _):
        edit.put(key, _flipped(edit.get(key), dice.randrange(len(edit.get(key))), dice))


def swap_values(store: Path, dice: random.Random) -> None:
    with _editing(store, dice) as (edit, one, other):
        edit.put(one, edit.replace(other, edit.get(one)))


def add_key(store: Path, dice: random.Random) -> None:
    with _editing(store, dice) as (edit, key, _):
        edit.put(key[:-1] + b"999", edit.get(key))


def flip_bytes_in_lmdb(store: Path, dice: random.Random) -> None:
    file = _lmdb(store, dice)
    data = file.read_bytes()
    for _ in range(dice.randint(1, 8)):
        data = _flipped(data, dice.randrange(len(data)), dice)
    file.write_bytes(data)


def garble_page_header(store: Path, dice: random.Random) -> None:
    """A page's first bytes hold its pointers, where a flip can crash the reader."""
    file = _lmdb(store, dice)
    data = file.read_bytes()
    page = dice.randrange(0, len(data), _PAGE)
    for _ in range(4):
        data = _flipped(data, page + dice.randrange(160 if page < 2 * _PAGE else 32), dice)
    file.write_bytes(data)


def zero_page(store: Path, dice: random.Random) -> None:
    file = _lmdb(store, dice)
    data = file.read_bytes()
    page = dice.choice([page for page in range(0, len(data), _PAGE) if any(data[page : page + _PAGE])])
    file.write_bytes(data[:page] + bytes(_PAGE) + data[page + _PAGE :])


def lose_file(store: Path, dice: random.Random) -> None:
    dice.choice(files_of(store)).unlink()


def lose_store(store: Path, dice: random.Random) -> None:
    (shutil.rmtree if store.is_dir() else os.unlink)(store)


def _cut(file: Path, dice: random.Random) -> None:
    os.truncate(file, dice.randrange(file.stat().st_size))


def _alter(file: Path, dice: random.Random) -> None:
    file.write_bytes(_flipped(file.read_bytes(), dice.randrange(file.stat().st_size), dice))


def _any_harm(file: Path, dice: random.Random) -> None:
    harms: list[Harm] = [_cut, _alter, lambda file, _: file.unlink()]
    dice.choice(harms)(file, dice)


def cut_file(store: Path, dice: random.Random) -> None:
    _cut(dice.choice(files_of(store)), dice)


def alter_file(store: Path, dice: random.Random) -> None:
    _alter(dice.choice(files_of(store)), dice)


def _data_files(store: Path) -> list[Path]:
    return [file for file in files_of(store) if file.suffix in (".png", ".jpg", *SHARD_SUFFIXES)]


def swap_files(store: Path, dice: random.Random) -> None:
    one, other = dice.sample(_data_files(store), 2)
    data = one.read_bytes()
    one.write_bytes(other.read_bytes())
    other.write_bytes(data)


def add_file(store: Path, dice: random.Random) -> None:
    file = dice.choice(_data_files(store))
    shutil.copy(file, file.with_stem(f"{file.stem[:-2]}99"))


def cut_between_records(store: Path, dice: random.Random) -> None:
    """TensorFlow reads such a shard without complaint."""
    shard = dice.choice(_data_files(store))
    data, starts = shard.read_bytes(), [0]
    while (end := starts[-1] + 16 + int.from_bytes(data[starts[-1] :][:8], "little")) < len(data):
        starts.append(end)
    os.truncate(shard, dice.choice(starts[1:] or starts))


def cut_between_members(store: Path, dice: random.Random) -> None:
    """Python's tarfile reads such a shard without complaint."""
    shard = dice.choice(_data_files(store))
    with tarfile.open(shard) as archive:
        starts = [member.offset for member in archive]
    os.truncate(shard, dice.choice(starts[1:]))


def harm_layout(store: Path, dice: random.Random) -> None:
    _any_harm(store / "layout.pkl", dice)


def harm_texts(store: Path, dice: random.Random) -> None:
    _any_harm(next(store.glob("*.jsonl")), dice)


def harm_meta_info(store: Path, dice: random.Random) -> None:
    _any_harm(next(store.glob("*/meta_info.txt")), dice)


def harm_index(store: Path, dice: random.Random) -> None:
    _any_harm(next(store.parent.glob("index/*.sqlite")), dice)


def harms_for(form: str) -> list[Harm]:
    anywhere = [lose_file, cut_file, lose_store, harm_index]
    in_files: list[Harm] = [*anywhere, alter_file, swap_files, add_file]
    in_lmdb: list[Harm] = [*anywhere, delete_key, alter_value, swap_values, add_key]
    in_lmdb += [flip_bytes_in_lmdb, garble_page_header, zero_page] * 2
    special: dict[str, list[Harm]] = {
        **dict.fromkeys(("folder", "yolo", "coco", "parquet", "imagefolder"), in_files),
        "tf-detection": [*in_files, cut_between_records],
        "basicsr": [*in_lmdb, harm_meta_info],
        "tfrecord": [*in_files, *[cut_between_records, harm_layout] * 2],
        "webdataset": [*in_files, *[cut_between_members] * 2],
        "cn-clip": [*in_lmdb, harm_texts],
    }
    return special.get(form, in_lmdb)
