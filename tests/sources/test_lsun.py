import os

import lmdb
import pytest

from packline.core.errors import DataError, Rejected, UsageError
from packline.sources import detect_kind
from tests.support.sources import JPEG, listed


def write_lmdb(path, entries):
    with lmdb.open(str(path)) as env, env.begin(write=True) as transaction:
        for key, value in entries.items():
            transaction.put(key.encode(), value)
    return path


def test_values_come_in_key_order_and_empty_ones_are_rejected(tmp_path):
    write_lmdb(tmp_path, {"f" * 40: JPEG, "0" * 40: JPEG + b"0", "a" * 40: b"", "length": b"3"})
    found = listed(detect_kind(tmp_path), tmp_path)
    assert list(found.good) == ["0" * 40, "f" * 40]
    assert (found.bad, found.ignored) == ({"a" * 40: "empty: the value is empty"}, 1)
    assert found.read("0" * 40) == JPEG + b"0"
    with pytest.raises(Rejected, match="changed"):
        found.source.read("0" * 40, found.good["f" * 40].fingerprint)


def test_other_keys_are_not_lsun(tmp_path):
    with pytest.raises(UsageError, match="40 hex digits"):
        listed("lsun", write_lmdb(tmp_path, {"256-00000": JPEG}))


def test_a_cut_or_renamed_file_is_named(tmp_path):
    file = write_lmdb(tmp_path, {"f" * 40: bytes(500_000)}) / "data.mdb"
    os.truncate(file, 100_000)
    with pytest.raises(DataError, match="cut off"):
        listed("lsun", tmp_path)
    file.rename(tmp_path / "horses.mdb")
    with pytest.raises(DataError, match=r"rename horses\.mdb"):
        listed("lsun", tmp_path)
