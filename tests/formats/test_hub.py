"""`parquet` and `imagefolder`, as Hugging Face's `datasets` reads them."""

import json
import os
import re

import numpy as np
import pytest
from PIL import Image

import packline
from tests.support.commands import refused, succeeds
from tests.support.data import photo, pixels_of
from tests.support.pictures import saved
from tests.support.scenes import BOX, shape, write_coco
from tests.support.sources import json_lines, write

pytestmark = pytest.mark.usefixtures("server")

PETS = {"train/cat/my cat.v2.JPG": 0, "train/cat/2.jpg": 1, "train/dog/2.jpg": 2, "val/dog/4.jpg": 3}


def pack(source, output, form, *more):
    return succeeds("pack", source, "-o", output, "--format", form, "--workers", 1, *more)


@pytest.mark.parametrize("form", ["parquet", "imagefolder"])
def test_datasets_loads_pictures_class_names_and_splits(hugging_face, tmp_path, form):
    source, output = (
        write(tmp_path / "in", {name: photo(seed) for name, seed in PETS.items()}),
        tmp_path / "out",
    )
    write(source, {"train/cat/2.txt": "A cat", "val/dog/4.txt": "A dog"})
    pack(source, output, form)
    loaded = hugging_face.load_dataset(str(output))
    assert {name: len(split) for name, split in loaded.items()} == {"train": 3, "validation": 1}
    for split in loaded.values():
        assert split.features["label"].names == ["cat", "dog"]
        for row in split:
            assert np.array_equal(row["image"], pixels_of(photo(PETS[row["id"]])))
            assert row["label"] == ("dog" in row["id"])
            assert row["captions"] == {1: ["A cat"], 3: ["A dog"]}.get(PETS[row["id"]], [])
    if form == "imagefolder":
        assert (output / "train/cat/my cat.v2.JPG").read_bytes() == photo(0)
        assert len(hugging_face.load_dataset("imagefolder", data_dir=str(output))["validation"]) == 1
        (source / "val/dog/4.txt").unlink()
        assert "No record of valid has captions" in pack(source, output, form)["warnings"][0]


def test_growth_renames_the_shards_and_keeps_what_was_written_in_the_card(tmp_path):
    source, output = write(tmp_path / "in", {"1.jpg": photo(1)}), tmp_path / "out"
    pack(source, output, "parquet", "--set", "output.shard_records=1")
    card = (output / "README.md").read_text().replace("---\n", "---\nlicense: mit\n", 1) + "Pets."
    write(output, {"README.md": card, "data/train-mine.parquet": "mine"})
    assert "train-mine" in refused("verify", output, status=1)
    write(source, {"2.jpg": photo(2)})
    assert pack(source, output, "parquet", "--set", "output.shard_records=1")["processed"] == 1
    assert sorted(os.listdir(output / "data")) == [f"train-0000{n}-of-00002.parquet" for n in range(2)]
    before, after = (
        re.sub("description: .*", "", text) for text in (card, (output / "README.md").read_text())
    )
    assert after == before and len(list(output.glob("displaced/*"))) == 1
    assert "data" in refused(
        "pack", source, "-o", write(tmp_path / "other", {"data/a": ""}), "--format", "parquet"
    )


@pytest.mark.parametrize("form", ["parquet", "imagefolder"])
def test_boxes_and_masks_survive_a_trip_through_datasets(hugging_face, tmp_path, form):
    pack(write_coco(tmp_path / "in", {"train": [1, 2]}), tmp_path / "out", form, "--set", "source.masks=true")
    loaded = hugging_face.load_dataset(str(tmp_path / "out"))["train"]
    assert loaded[0]["boxes"][1] == BOX
    rows = [
        row | {"image": row["image"].copy()} for row in loaded
    ]  # or a file's path would stand for its bytes
    hugging_face.Dataset.from_list(rows, loaded.features).to_parquet(tmp_path / "again.parquet")
    pack(tmp_path / "again.parquet", tmp_path / "back", "lmdb", "--size", "60x40", "--codec", "png")
    for record in packline.open(tmp_path / "back"):
        assert (record["boxes"][1], record["classes"]) == ([value / 2 for value in BOX], ["edge", "ell"])
        assert np.array_equal(record["masks"][1], shape()[1::2, 1::2])


@pytest.mark.parametrize("form", ["parquet", "imagefolder"])
def test_label_maps_and_odd_fields_and_ids(hugging_face, tmp_path, form):
    rows = [{"id": "../../up", "n": 1, "odd": {"a": 1}}, {"id": "/etc/x", "n": 0.5, "odd": 7}]
    files = {f"{at}.jpg": photo(at, (120, 80)) for at in range(2)} | {
        "m.png": saved(Image.fromarray(shape() * 9), "PNG")
    }
    table = json_lines(*(row | {"name": f"{at}.jpg", "map": "m"} for at, row in enumerate(rows)))
    parts = "source.parts={image: '{name}', mask: '{map}.png'}"
    pack(
        write(tmp_path / "in", files | {"t.jsonl": table}) / "t.jsonl",
        tmp_path / "a/out",
        form,
        "--set",
        parts,
    )
    assert os.listdir(tmp_path / "a") == ["out"]
    loaded = hugging_face.load_dataset(str(tmp_path / "a/out"))["train"].sort("n", reverse=True)
    assert [(row["id"], row["n"], json.loads(row["odd"])) for row in loaded] == [
        tuple(row.values()) for row in rows
    ]
    assert np.array_equal(loaded[0]["mask"], shape() * 9)
    assert np.array_equal(packline.open(tmp_path / "a/out")[0]["mask"], shape() * 9)
