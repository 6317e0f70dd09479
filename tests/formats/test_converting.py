"""Any source into any format, and the pairings that cannot work."""

import base64
import io
import json

import numpy as np
import pytest

import packline
from packline.core.recipe.loading import load_request, shipped_recipes
from packline.pipeline.resolve import resolve
from tests.support.commands import refused, succeeds
from tests.support.data import lmdb_entries, photo, pixels_of, write_photos
from tests.support.old_scripts import write_cn_clip, write_numbered
from tests.support.sources import write, write_zip

pytestmark = pytest.mark.usefixtures("server")


def by_id(path):
    return {record["id"]: (record["image"].tobytes(), record["captions"]) for record in packline.open(path)}


def test_pixels_ids_and_captions_survive_every_format(packed, tmp_path):
    previous = packed("infinitygan")
    expected = by_id(previous)
    for format in ("lmdb", "virtex", "cn-clip", "tfrecord", "folder", "diffae", "stylegan2"):
        output = tmp_path / format
        flags = ["--format", format, "--codec", "png", "--size", "32", "--splits", "train"]
        assert succeeds("pack", previous, "-o", output, *flags)["kind"] == "store"
        assert by_id(output) == expected
        # The next pack then has only what these formats hold themselves.
        if format in ("lmdb", "virtex", "cn-clip", "tfrecord"):
            (output / "manifest.json").unlink()
            assert by_id(output) == expected
        previous = output


def test_a_table_into_tfrecord(tmp_path):
    write_photos(tmp_path, 3)
    rows = "path,age,split\n0000.jpg,31,train\n0001.jpg,47,val\n0002.jpg,5,train\n"
    write(tmp_path, {"list.csv": rows})
    flags = ["--format", "tfrecord", "--set", "output.shard_records=1"]
    succeeds("pack", tmp_path / "list.csv", "-o", tmp_path / "out", *flags)
    assert sorted(path.name for path in (tmp_path / "out/train").iterdir()) == [
        "layout.pkl",
        "train-000.tfr",
        "train-001.tfr",
    ]
    (record,) = packline.open(tmp_path / "out", split="valid")
    assert (record["id"], int(record["age"])) == ("0001.jpg", 47)
    assert np.array_equal(record["image"], pixels_of(photo(1)))


def test_a_zip_into_virtex(tmp_path):
    files = {"cat/a.jpg": photo(0), "cat/a.txt": "a cat", "dog/b.jpg": photo(1)}
    report = succeeds(
        "pack", write_zip(tmp_path / "pets.zip", files), "-o", tmp_path / "out", "--format", "virtex"
    )
    assert "has no place for label, class" in report["warnings"][0]
    assert "stands in for its id" in report["warnings"][1]
    first, second = packline.open(tmp_path / "out")
    assert (first["id"], first["captions"], second["class"]) == ("cat/a.jpg", ["a cat"], "dog")


def test_old_stores_as_sources(tmp_path):
    clip = write_cn_clip(tmp_path / "clip", 3)
    succeeds("pack", clip, "-o", tmp_path / "again", "--format", "cn-clip")
    assert base64.b64decode(lmdb_entries(tmp_path / "again/train/imgs")["2"]) == photo(2)
    last = (tmp_path / "again/train/train_texts.jsonl").read_text().splitlines()[-1]
    assert json.loads(last) == {"text_id": 72, "text": "picture 2", "image_ids": [2]}

    holed = write_numbered(tmp_path / "holed", [0, 2], length=3, sizes=(8, 16))
    report = succeeds("pack", holed, "-o", tmp_path / "dense", "--set", "source.size=8")
    assert [reject["source"] for reject in report["rejected"]] == ["1"]
    assert [(one["id"], one["image"].shape) for one in packline.open(tmp_path / "dense")] == [
        (0, (8, 8, 3)),
        (2, (8, 8, 3)),
    ]


def test_arrays_into_tfrecord_and_nothing_else(tmp_path):
    from packline.tfrecord import read

    signals = np.random.default_rng(0).normal(size=(3, 2, 5)).astype(np.float32)
    for number, signal in enumerate(signals):
        file = io.BytesIO()
        np.savez(file, signal=signal, class_id=number)
        write(tmp_path / "arrays", {f"{number}.npz": file.getvalue()})
    assert "--format tfrecord" in refused("pack", tmp_path / "arrays", "-o", tmp_path / "out")
    succeeds("pack", tmp_path / "arrays", "-o", tmp_path / "out", "--format", "tfrecord")
    succeeds("pack", tmp_path / "out", "-o", tmp_path / "again", "--format", "tfrecord")
    for output in (tmp_path / "out", tmp_path / "again"):
        (batch,) = read(output / "train", batch_size=3)
        order = batch["class_id"].numpy().tolist()
        assert np.array_equal(batch["signal"], signals[order]) and sorted(order) == [0, 1, 2]
        record = packline.open(output)[order.index(1)]
        assert record["id"] == "1.npz" and np.array_equal(record["signal"], signals[1])


def test_keys_for_readers_that_look_attributes_up_by_number(tmp_path):
    photos = write(tmp_path / "faces", {f"{number}.jpg": photo(number) for number in range(11)})
    keys = ["output.prefix=None", "output.digits=5", "output.index=filename"]
    command = [
        "pack",
        photos,
        "-o",
        tmp_path / "out",
        "--format",
        "diffae",
        "--resize",
        "none",
        "--codec",
        "keep",
    ]
    command += [word for key in keys for word in ("--set", key)]
    succeeds(*command)
    assert lmdb_entries(tmp_path / "out/train") == {"length": b"11"} | {
        f"None-{n:05}": photo(n) for n in range(11)
    }
    (photos / "4.jpg").unlink()
    assert "no file has the number 4" in refused(*command, status=1)


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--format", "cn-clip"], "no captions"),
        (["--format", "lsun"], "does not write"),
        (["--format", "virtex", "--codec", "jpeg"], "always stores raw"),
        (["--format", "virtex", "--size", "8", "--resize", "pad"], "always resizes by short_edge"),
        (["--format", "tfrecord", "--size", "8,16"], "one image a record"),
        (["--format", "tfrecord", "--set", "output.digits=5"], "means nothing"),
        (["--format", "stylegan2", "--set", "output.prefix=x"], "two values one key"),
    ],
)
def test_a_pairing_that_cannot_work_is_refused(flags, reason, tmp_path):
    assert reason in refused("pack", write_photos(tmp_path / "photos", 2), "-o", tmp_path / "out", *flags)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", shipped_recipes())
def test_shipped_recipes_resolve(name, coco, tmp_path):
    recipe = resolve(load_request(name, str(coco), str(tmp_path), {}))
    assert recipe.output.format in (name, "lmdb")
