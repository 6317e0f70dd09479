import os

import lmdb
import pytest

from packline.core.errors import DataError, Rejected, UsageError
from packline.sources.detection import detect_kind
from tests.support.sources import JPEG, listed


def write_lmdb(path, entries):
    with lmdb.open(str(path)) as env, env.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), value)
    return path


def test_values_come_in_key_order(tmp_path):
    write_lmdb(tmp_path, {"f" * 40: JPEG, "0" * 40: JPEG + b"0", "a" * 40: b"", "length": b"3"})
    found = listed(detect_kind(tmp_path), tmp_path)
    assert [(id, item.size) for id, item in found.good.items()] == [
        ("0" * 40, len(JPEG) + 1),
        ("a" * 40, 0),
        ("f" * 40, len(JPEG)),
    ]
    assert found.read("0" * 40) == JPEG + b"0"
    with pytest.raises(Rejected, match="changed"):
        found.source.read(found.good["0" * 40].location, found.good["f" * 40].fingerprint)


def test_other_keys_are_not_lsun(tmp_path):
    with pytest.raises(UsageError, match="40 hex digits"):
        listed("lsun", write_lmdb(tmp_path, {"256-00000": JPEG}))


def test_a_cut_file_is_named_and_a_renamed_one_is_read(tmp_path):
    file = write_lmdb(tmp_path, {"f" * 40: bytes(500_000)}) / "data.mdb"
    whole = file.read_bytes()
    os.truncate(file, 100_000)
    with pytest.raises(DataError, match="cut off"):
        listed("lsun", tmp_path)
    file.write_bytes(whole)
    file.rename(tmp_path / "horses.mdb")
    assert list(listed("lsun", tmp_path).good) == ["f" * 40]
