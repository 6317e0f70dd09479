import os
import shutil

import numpy as np
import pytest
import webdataset

import packline
from packline.sources.detection import detect_kind
from tests.support.commands import cli, succeeds
from tests.support.data import photo, pixels_of, stored, write_photos

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning")


def samples_in(folder):
    return list(webdataset.WebDataset(sorted(map(str, folder.iterdir())), shardshuffle=False).decode("rgb8"))


def test_the_library_reads_what_is_packed_and_damage_is_found_and_repaired(server, tmp_path):
    source, out = tmp_path / "photos", tmp_path / "out"
    write_photos(source / "cat", range(4), captions=True)
    write_photos(source / "dog", range(4, 7))
    (source / "cat/0001.jpg").write_bytes(b"")
    succeeds(
        "pack",
        source,
        "-o",
        out,
        "--format",
        "webdataset",
        "--size",
        32,
        "--set",
        "output.shard_records=2",
        "--set",
        "output.shuffle=false",
    )
    assert sorted(os.listdir(out / "train")) == [f"train-00000{number}.tar" for number in range(3)]
    samples = samples_in(out / "train")
    assert [one["__key__"] for one in samples] == [f"{number:08}" for number in range(6)]
    assert [one["cls"] for one in samples] == [0, 0, 0, 1, 1, 1]
    assert [one.get("txt") for one in samples[2:4]] == ["picture 3", None]
    shutil.copytree(out / "train", tmp_path / "bare")
    for data in (packline.open(out), packline.open(tmp_path / "bare")):
        for sample, record in zip(samples, data, strict=True):
            assert np.array_equal(sample["jpg"], record.pop("image"))
            assert sample["json"] == record

    whole, first, last = stored(out), out / "train/train-000000.tar", out / "train/train-000002.tar"
    # Cut between two members, which the library takes for the end.
    os.truncate(last, last.stat().st_size - 2048)
    assert cli("scan", out).report["splits"]["train"]["missing"] == ["train-000002.tar:1"]
    first.write_bytes(first.read_bytes().replace(b"picture 0", b"picture 9"))
    assert cli("verify", out).report["splits"]["train"]["damaged"] == ["train-000000.tar:0"]
    assert succeeds("repair", out)["processed"] == 2
    assert stored(out) == whole
    (tmp_path / "bare/train-000001.tar").unlink()
    assert "train-000001.tar is lost" in cli("scan", tmp_path / "bare").report["error"]


def test_shards_that_the_library_wrote_are_a_source(server, tmp_path):
    (shards := tmp_path / "shards").mkdir()
    keys = [f"{'long/' * 30}n{number}" for number in range(5)]
    for split, numbers in (("train", range(4)), ("val", [4])):
        with webdataset.ShardWriter(f"{shards}/pets-{split}-%04d.tar", maxcount=3, verbose=0) as writer:
            for number in numbers:
                sample = {"__key__": keys[number], "cls": number, "txt": "猫", "json": {"url": "u"}}
                images = {"a.png": photo(9, kind="PNG"), "jpg": photo(number)} if number != 2 else {}
                writer.write(sample | images)
    report = succeeds("pack", shards, "-o", tmp_path / "out")
    assert [one["source"] for one in report["rejected"]] == [keys[2]]
    records = [*packline.open(tmp_path / "out"), *packline.open(tmp_path / "out", split="valid")]
    for number, record in zip((0, 1, 3, 4), records, strict=True):
        assert np.array_equal(record.pop("image"), pixels_of(photo(number)))
        assert record == {"id": keys[number], "label": number, "captions": ["猫"], "url": "u"}
    assert len(packline.open(shards / "pets-train-0000.tar")) == 3

    write_photos(shards / "unpacked", 1)
    assert detect_kind(shards) == "folder"
