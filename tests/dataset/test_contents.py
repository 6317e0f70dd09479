import json
import shutil

import pytest

import packline
from tests.support.commands import cli, refused, succeeds
from tests.support.data import edit_lmdb, photo, write_photos
from tests.support.scenes import BOX, write_coco
from tests.support.sources import json_lines, write

KINDS = ("added", "removed", "replaced", "relabelled", "moved", "renamed")


def totals(report):
    return {kind: report[kind]["total"] for kind in KINDS if report[kind]["total"]}


def test_a_fingerprint_goes_by_the_records_alone(server, tmp_path):
    source = write_coco(tmp_path / "coco", {"train": [1, 2, 4], "val": [3]}, crowd=0)

    def pack(source, name, *options):
        report = succeeds("pack", source, "-o", tmp_path / name, *options)
        assert packline.open(tmp_path / name, split="valid").fingerprint == report["fingerprint"]
        return report["fingerprint"]

    sized = ("--size", 64, "--resize", "pad", "--codec", "png")
    first = pack(source, "lmdb", *sized)
    moved = shutil.copytree(source, tmp_path / "elsewhere")
    assert pack(moved, "shards", *sized, "--format", "webdataset", "--shuffle") == first
    assert pack(source, "yolo", *sized, "--format", "yolo") == first
    assert pack(tmp_path / "lmdb", "converted", "--format", "parquet", "--codec", "copy") == first
    assert {succeeds(name, tmp_path / "lmdb")["fingerprint"] for name in ("scan", "verify", "inspect")} == {
        first
    }
    assert totals(succeeds("diff", tmp_path / "lmdb", tmp_path / "yolo")) == {}

    assert pack(source, "smaller", "--size", 32, "--codec", "png") != first
    assert totals(succeeds("diff", tmp_path / "lmdb", tmp_path / "smaller")) == {"replaced": 4}
    path, opened = source / "annotations/instances_val2017.json", packline.open(tmp_path / "lmdb")
    path.write_text(path.read_text().replace(json.dumps(BOX), "[34, 10, 31, 40]"))
    assert pack(source, "lmdb", *sized) != first
    (example,) = succeeds("diff", tmp_path / "lmdb")["relabelled"]["examples"]
    assert (example["id"], example["split"], [*example["old"]]) == (3, "valid", ["boxes"])
    assert example["new"]["boxes"][1][2] > example["old"]["boxes"][1][2]
    assert opened.fingerprint != first


def test_diff_names_each_kind_of_change_and_decodes_nothing(server, tmp_path):
    names = [
        f"{split}/{kind}/{n}.jpg" for split in ("train", "val") for kind in ("cat", "dog") for n in range(4)
    ]
    source, out = (
        write(tmp_path / "in", {name: photo(seed) for seed, name in enumerate(names)}),
        tmp_path / "out",
    )
    succeeds("pack", source, "-o", out)
    assert "name two outputs" in refused("diff", out)
    old = shutil.copytree(out, tmp_path / "old")
    (source / "train/cat/0.jpg").unlink()
    write(source, {"train/dog/new.jpg": photo(50), "val/cat/0.jpg": photo(51)})
    for before, after in (
        ("cat/1", "train/dog/was cat"),
        ("cat/2", "val/cat/held"),
        ("dog/3", "train/dog/rex"),
    ):
        (source / f"train/{before}.jpg").rename(source / f"{after}.jpg")
    for _ in range(2):  # a pack that changes nothing keeps the one before
        succeeds("pack", source, "-o", out)
    shutil.rmtree(old / "train")
    (old / "train").mkdir()
    outcome = cli("diff", out)
    for report in (outcome.report, succeeds("diff", old, out)):
        assert totals(report) == dict.fromkeys(KINDS, 1) | {"renamed": 3}
        examples = {kind: report[kind]["examples"][0] for kind in KINDS}
        assert [examples[kind]["id"] for kind in KINDS[:3]] == [
            "train/dog/new.jpg",
            "train/cat/0.jpg",
            "val/cat/0.jpg",
        ]
        assert (examples["relabelled"]["old"], examples["relabelled"]["new"]) == (
            {"class": "cat"},
            {"class": "dog"},
        )
        assert examples["moved"]["old_id"] == "train/cat/2.jpg"
        assert report["moved"]["between"] == [{"old": "train", "new": "valid", "total": 1}]
        assert report["classes"]["cat"] == {"old": {"train": 4, "valid": 4}, "new": {"train": 1, "valid": 5}}
    assert all(
        line in outcome.said for line in ('class "cat" -> "dog"', "1 from train to valid", "cat: 8 -> 6 (-2)")
    )
    assert len(list(out.glob("index/*.sqlite"))) == 4


def test_another_tools_store_has_the_fingerprint_of_its_copy(server, tmp_path):
    edit_lmdb(store := tmp_path / "store", {"64-00000000": photo(0), "64-00000001": photo(1), "length": b"2"})
    report = succeeds("pack", store, "-o", tmp_path / "out", "--format", "tfrecord", "--codec", "copy")
    assert (
        packline.open(store).fingerprint == succeeds("verify", store)["fingerprint"] == report["fingerprint"]
    )
    assert succeeds("scan", store)["fingerprint"] is None
    assert totals(succeeds("diff", store, tmp_path / "out")) == {}
    assert packline.table(store)["id"].to_pylist() == [0, 1]


@pytest.mark.parametrize("is_remote", [False, True])
def test_the_table_has_every_record_and_field(server, request, tmp_path, is_remote):
    rows = [
        {"id": 7, "image": "0000.jpg", "label": "cat", "age": 1, "odd": [1], "source_file": "x"},
        {"id": "b", "image": "0001.jpg", "label": "dog", "age": 2.5, "odd": "text", "extra": {"a": 1}},
    ]
    source = write(write_photos(tmp_path / "in", 2), {"rows.jsonl": json_lines(*rows)}) / "rows.jsonl"
    out = request.getfixturevalue("s3").url + "/out" if is_remote else tmp_path / "out"
    report = succeeds("pack", source, "-o", out)
    assert packline.table(out).drop_columns("file_name").to_pydict() == {
        "id": ["7", "b"],
        "split": ["train", "train"],
        "source_file": ["0000.jpg", "0001.jpg"],
        "label": [0, 1],
        "class": ["cat", "dog"],
        "age": [1.0, 2.5],
        "odd": ["[1]", '"text"'],
        "field_source_file": ["x", None],
        "extra": [None, {"a": 1}],
    }
    assert packline.open(out).fingerprint == report["fingerprint"]
    source.write_text(json_lines(rows[0], rows[1] | {"age": 3}))
    succeeds("pack", source, "-o", out)
    assert succeeds("diff", out)["relabelled"]["examples"][0]["new"] == {"age": 3}
