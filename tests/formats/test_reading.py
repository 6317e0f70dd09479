"""`packline.open` on what packline wrote."""

import pickle
import shutil
import subprocess
import sys

import lmdb
import numpy as np
import pytest

import packline
from tests.support.commands import succeeds
from tests.support.data import edit_lmdb, write_photos
from tests.support.old_scripts import write_cn_clip, write_lsun, write_numbered, write_virtex

FORMATS = ["lmdb", "infinitygan", "diffae", "stylegan2", "virtex", "cn-clip", "tfrecord", "folder"]

LOADERS = """
import sys, zlib
import packline

def summary(record):
    return str(record["id"]), zlib.crc32(record["image"])

if __name__ == "__main__":
    from torch.utils.data import ConcatDataset, DataLoader

    # Two readers on each path, and the parent reads from all of them first.
    readers = [packline.open(path, transform=summary) for path in sys.argv[1:] * 2]
    expected = sorted(record for reader in readers for record in reader)
    for method in ("fork", "spawn"):
        loader = DataLoader(
            ConcatDataset(readers), 4, shuffle=True, num_workers=2, multiprocessing_context=method, collate_fn=list
        )
        assert sorted(record for batch in loader for record in batch) == expected, method
    print(len(expected), len(set(expected)) > 20)
"""

LIGHT = """
import sys
import packline

for path in sys.argv[1:]:
    packline.open(path)[0]
print(sorted({"prefect", "tensorflow", "torch"} & set(sys.modules)))
"""


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize("format", FORMATS)
def test_a_store_reads_the_same_without_its_manifest(packed, format, tmp_path):
    ours = packline.open(packed(format))
    assert [record["id"] for record in ours] == [30, 4, 100, 7, 52, 9]
    assert ours[-1]["captions"] == ["A 9.", "猫"]
    assert len(packline.open(packed(format), split="val")) == 2

    bare = shutil.copytree(packed(format), tmp_path / "bare", ignore=shutil.ignore_patterns("manifest.json"))
    theirs = packline.open(bare)
    assert sorted(one["image"].tobytes() for one in theirs) == sorted(one["image"].tobytes() for one in ours)
    assert theirs[0]["image"].dtype == np.uint8 and theirs[0]["image"].flags.writeable
    report = succeeds("verify", bare)
    assert report["format"] == format
    assert {name: split["records"] for name, split in report["splits"].items()} == {"train": 6, "valid": 2}


def test_data_loaders_give_each_record_once(packed, tmp_path):
    foreign = [
        write_lsun(tmp_path / "lsun", 6),
        write_numbered(tmp_path / "numbered", range(6), length=6),
        write_virtex(tmp_path / "virtex.lmdb", range(6)),
        write_cn_clip(tmp_path / "clip", 6),
        packed("tfrecord") / "train/train-000.tfr",
    ]
    (tmp_path / "load.py").write_text(LOADERS)
    assert python(tmp_path / "load.py", *map(packed, FORMATS), *foreign) == f"{13 * 2 * 6} True"


def test_reading_imports_no_framework(packed):
    assert python("-c", LIGHT, *map(packed, FORMATS)) == "[]"


def test_sizes_splits_and_positions(packed):
    output = packed("stylegan2")
    assert packline.open(output)[0]["image"].shape == (32, 32, 3)
    assert packline.open(output / "valid", size=16)[np.int64(1)]["image"].shape == (16, 16, 3)
    with pytest.raises(packline.UsageError, match="no size 64: it was packed at 16, 32"):
        packline.open(output, size=64)
    with pytest.raises(packline.UsageError, match="use train or valid"):
        packline.open(output, split="test")
    with pytest.raises(IndexError):
        packline.open(output)[6]


def test_a_damaged_record_raises_and_the_others_read(packed, tmp_path):
    output = shutil.copytree(packed("lmdb"), tmp_path / "out")
    edit_lmdb(output / "train", {"32-00000001": b"other bytes"})
    data = packline.open(output)
    with pytest.raises(packline.DataError, match=r"32-00000001 .* is damaged"):
        data[1]
    assert data[2]["id"] == 100


def test_a_repack_never_mixes_two_stores(server, tmp_path):
    photos, output = write_photos(tmp_path / "photos", [1, 2]), tmp_path / "out"
    succeeds("pack", photos, "-o", output)
    data = packline.open(output)
    pickled = pickle.dumps(data)
    assert pickle.loads(pickled)[0]["id"] == "0001.jpg"

    succeeds("pack", write_photos(photos, [0]), "-o", output)
    assert [record["id"] for record in data] == ["0001.jpg", "0002.jpg"]
    with pytest.raises(packline.DataError, match="packed again"):
        pickle.loads(pickled)[0]


FORKED_READS = """
import os, sys
import psutil
from pathlib import Path
from packline.formats.containers.lmdb import open_lmdb

store = open_lmdb(Path(sys.argv[1]))
if not os.fork():
    before = psutil.Process().memory_info().rss
    found = sum(store.get("key") == b"value" and "key" in store for _ in range(100_000))
    print(found, psutil.Process().memory_info().rss - before < 5_000_000, flush=True)
    os._exit(0)
os.wait()
"""


def test_a_forked_reader_of_an_lmdb_keeps_nothing_for_each_read(tmp_path):
    with lmdb.open(str(tmp_path)) as environment, environment.begin(write=True) as transaction:
        transaction.put(b"key", b"value")
    assert python("-c", FORKED_READS, tmp_path).split() == ["100000", "True"]
