"""Stores that the old scripts wrote, with no manifest."""

import os
import pickle
import shutil

import numpy as np
import pytest

import packline
from packline.tfrecord import Writer
from tests.support.commands import cli, refused, succeeds
from tests.support.data import edit_lmdb, photo, pixels_of
from tests.support.old_scripts import (
    cropped,
    write_cn_clip,
    write_lmdb,
    write_lsun,
    write_numbered,
    write_pngs,
    write_virtex,
)

OLD_WAYS = {
    "infinitygan": lambda path: write_numbered(path, range(3), length=3),
    "diffae": lambda path: write_numbered(path, range(3), length=3, digits=7),
    "stylegan2": lambda path: write_numbered(path, range(3), length=3, digits=5, sizes=(8, 16)),
    "folder": lambda path: write_pngs(path, range(3)),
    "virtex": lambda path: write_virtex(path.with_suffix(".lmdb"), range(3)),
    "cn-clip": lambda path: write_cn_clip(path, 3),
    "lsun": lambda path: write_lsun(path, 3),
}


class RunsCode:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return os.system, (f"touch {self.mark}",)


@pytest.mark.parametrize("format", OLD_WAYS)
def test_it_opens_and_is_left_as_it_was(format, tmp_path):
    path = OLD_WAYS[format](tmp_path / "store")
    before = sorted(tmp_path.rglob("*"))
    data = packline.open(path)
    whole = format in ("virtex", "cn-clip", "lsun")
    assert len(data) == 3
    assert np.array_equal(data[2]["image"], pixels_of(photo(2) if whole else cropped(photo(2), 16)))
    if format in ("virtex", "cn-clip"):
        assert data[2]["captions"] == ["picture 2"]
    report = succeeds("inspect", path)
    assert (report["format"], report["splits"]["train"]["records"]) == (format, 3)
    assert sorted(tmp_path.rglob("*")) == before


def test_holes_and_damage_are_named(tmp_path):
    path = write_numbered(tmp_path / "train", [0, 2, 3], length=5)
    edit_lmdb(path, {"16-00000002": cropped(photo(2), 16)[:100]})
    scanned, verified = cli("scan", path), cli("verify", path)
    assert (scanned.status, verified.status) == (1, 1)
    assert scanned.report["splits"]["train"]["missing"] == ["16-00000001", "16-00000004"]
    assert verified.report["splits"]["train"]["damaged"] == ["16-00000002"]
    with pytest.raises(packline.DataError, match="no key 16-00000001"):
        packline.open(path)[1]


def test_holes_in_other_formats(tmp_path):
    virtex = write_virtex(tmp_path / "a.lmdb", [0, 2])
    clip = write_cn_clip(tmp_path / "clip", 3)
    edit_lmdb(clip / "imgs", {"1": None})
    for path, key in (
        (virtex, "1"),
        (clip, "1"),
        (write_pngs(tmp_path / "x-img", [0, 2]), "16-00000001.png"),
    ):
        assert cli("scan", path).report["splits"]["train"]["missing"] == [key]


def test_an_empty_lsun_value_is_damage(tmp_path):
    path = write_lsun(tmp_path / "horse", 2)
    edit_lmdb(path, {"f" * 40: b""})
    assert cli("verify", path).report["splits"]["train"]["damaged"] == ["f" * 40]


def test_mixed_sizes_and_no_length(tmp_path):
    path = write_numbered(tmp_path / "train", range(3), length=None, sizes=(8, 16))
    with pytest.warns(UserWarning, match="no `length`"):
        assert [record["image"].shape for record in packline.open(path, size=8)] == [(8, 8, 3)] * 3
    assert succeeds("inspect", path)["splits"]["train"]["sizes"] == [8, 16]
    assert cli("scan", path).report["splits"]["train"]["missing"] == ["length"]


def test_an_empty_split_is_of_its_neighbours_format(tmp_path):
    write_numbered(tmp_path / "train", range(2), length=2)
    write_lmdb(tmp_path / "valid", {})
    splits = succeeds("inspect", tmp_path)["splits"]
    assert [(split["format"], split["records"]) for split in splits.values()] == [
        ("infinitygan", 2),
        ("infinitygan", 0),
    ]


def test_a_renamed_or_cut_data_file_is_explained(tmp_path):
    path = write_numbered(tmp_path / "train", range(3), length=3)
    os.truncate(path / "data.mdb", (path / "data.mdb").stat().st_size - 4096)
    with pytest.raises(packline.DataError, match="cut off"):
        packline.open(path)
    (path / "data.mdb").rename(path / "horses.mdb")
    assert "horses.mdb" in refused("scan", path, status=1)


def test_a_reader_notices_that_the_store_was_written_again(tmp_path):
    path = write_numbered(tmp_path / "train", range(2), length=2)
    pickled = pickle.dumps(packline.open(path))
    shutil.rmtree(path)
    write_numbered(path, range(3), length=3, first=5)
    with pytest.raises(packline.DataError, match="packed again"):
        pickle.loads(pickled)[0]


def test_a_pickle_that_would_run_code_is_refused(tmp_path):
    mark = tmp_path / "ran"
    virtex = write_lmdb(tmp_path / "a.lmdb", {"0": pickle.dumps(RunsCode(mark))})
    clip = write_cn_clip(tmp_path / "clip", 1)
    edit_lmdb(clip / "pairs", {"0": pickle.dumps(RunsCode(mark))})
    with Writer(tmp_path / "shards", name="fg") as writer:
        writer.write({"gain": 1.0})
    (tmp_path / "shards/layout.pkl").write_bytes(pickle.dumps(RunsCode(mark)))
    for path in (virtex, clip, tmp_path / "shards"):
        with pytest.raises(packline.DataError, match="system"):
            packline.open(path)[0]
        assert cli("verify", path).status == 1
    assert not mark.exists()
