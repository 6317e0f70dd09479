"""`compat diffae`, `virtex` and `cn-clip`, run in a project's folder with the old defaults."""

import base64
import io
import json
import pickle

import pytest
from PIL import Image

from packline.cli.demo_data import write_coco
from tests.support.commands import refused, succeeds
from tests.support.data import edit_lmdb, lmdb_entries, photo
from tests.support.old_scripts import write_lsun
from tests.support.sources import json_lines, write


@pytest.fixture
def datasets(tmp_path, monkeypatch, server):
    monkeypatch.chdir(tmp_path)
    return tmp_path / "datasets"


def test_diffae(datasets):
    edit_lmdb(write_lsun(datasets / "horse_train_lmdb", 3), {"0" * 40: b""})
    assert "empty" in refused("compat", "diffae", status=1)
    succeeds("compat", "diffae", "--max-rejects", "1")
    entries, expected = lmdb_entries(datasets / "horse256.lmdb"), io.BytesIO()
    assert sorted(entries) == ["256-0000000", "256-0000001", "256-0000002", "length"]
    resized = Image.open(io.BytesIO(photo(2))).resize((341, 256), Image.Resampling.LANCZOS)
    resized.crop((42, 0, 298, 256)).save(expected, "WEBP", quality=90)
    assert entries["256-0000002"] == expected.getvalue()


def test_virtex_train_then_val_into_the_coco_folder(datasets):
    write_coco(datasets / "coco")
    train, val = (datasets / f"coco/serialized_{split}.lmdb" for split in ("train", "val"))
    succeeds("compat", "virtex", "-s", "train", "-b", "16", "-j", "1", "-o", train)
    succeeds(
        "compat", "virtex", "--data-root", "datasets/coco", "--split", "val", "-e", "20", "--output", val
    )
    assert train.is_file() and (len(lmdb_entries(train)), len(lmdb_entries(val))) == (24, 8)
    image_id, pixels, captions = pickle.loads(lmdb_entries(val)["0"])
    listed = json.loads((datasets / "coco/annotations/captions_val2017.json").read_text())
    assert (image_id, min(pixels.shape[:2]), len(captions)) == (listed["images"][0]["id"], 20, 2)
    assert "--overwrite" in refused("compat", "virtex", "-s", "val", "-o", train)


def test_cn_clip_splits_add_up_and_keep_their_bytes(datasets):
    images = {"7": photo(0, kind="GIF"), "012": photo(1)}
    lines = "".join(f"{id}\t{base64.urlsafe_b64encode(data).decode()}\n" for id, data in images.items())
    texts = {
        "train": json_lines({"text_id": 5, "text": "两只猫", "image_ids": [7, "012"]}),
        "test": json_lines({"text_id": 6, "text": "狗", "image_ids": []}),
    }
    for split, text in texts.items():
        write(datasets, {f"{split}_imgs.tsv": lines, f"{split}_texts.jsonl": text})
    for split in texts:
        succeeds("compat", "cn-clip", "--data_dir", datasets, "--splits", split)
    for split, text in texts.items():
        stored = lmdb_entries(datasets / f"lmdb/{split}/imgs")
        assert stored == {"num_images": b"2"} | {id: base64.b64encode(data) for id, data in images.items()}
        assert (datasets / f"lmdb/{split}/{split}_texts.jsonl").read_text("utf-8") == text
    pairs = lmdb_entries(datasets / "lmdb/train/pairs")
    assert [pickle.loads(pairs[key]) for key in "01"] == [(7, 5, "两只猫"), ("012", 5, "两只猫")]
    assert lmdb_entries(datasets / "lmdb/test/pairs") == {"num_samples": b"0"}
