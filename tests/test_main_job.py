"""The main job from end to end. `make test-lowest` runs it with the oldest dependencies."""

import json
import subprocess
import sys

import numpy as np
from PIL import Image

import packline
from packline.cli.demo_data import write_coco
from tests.support.commands import succeeds
from tests.support.data import lmdb_entries
from tests.support.psnr import psnr

_TWO_PACKS = """
import json, packline
labels = {"source.instances": True, "source.masks": True}
print(json.dumps([packline.pack("coco", "data", "out", labels) for _ in range(2)]))
"""


def test_coco_is_packed_twice_in_one_process_and_then_verified_read_and_shown(tmp_path):
    data, out = tmp_path / "data", tmp_path / "out"
    write_coco(data)
    done = subprocess.run([sys.executable, "-c", _TWO_PACKS], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [line for line in done.stderr.splitlines() if "error" in line.lower()] == []
    counts = [(report["ok"], report["processed"], report["rejected"]) for report in json.loads(done.stdout)]
    assert counts == [(True, 32, []), (True, 0, [])]

    assert succeeds("verify", out, "--deep")["splits"]["train"]["records"] == 24
    assert lmdb_entries(out / "valid")["length"] == b"8"

    listed = json.loads((data / "annotations/instances_val2017.json").read_text())
    records = packline.open(out, split="valid")
    for record, image in zip(records, listed["images"], strict=True):
        height, width, _ = record["image"].shape
        with Image.open(data / "val2017" / image["file_name"]) as original:
            expected = np.asarray(original.resize((width, height), Image.Resampling.LANCZOS))
        assert min(width, height) == 256 and psnr(record["image"], expected) > 30
        boxes = np.array([one["bbox"] for one in listed["annotations"] if one["image_id"] == image["id"]])
        assert np.allclose(record["boxes"], boxes * width / image["width"], atol=1)
        assert [mask.shape for mask in record["masks"] if mask.any()] == [(height, width)] * len(boxes)
        assert len(record["captions"]) == 2
    flipped = packline.open(out, split="valid", transform=[{"HorizontalFlip": {"p": 1}}])[0]
    assert np.array_equal(flipped["masks"], np.flip(records[0]["masks"], axis=-1))

    assert "data:image/" in (out / "report.html").read_text()
    succeeds("inspect", out, "--plot", tmp_path / "plot.png")
    with Image.open(tmp_path / "plot.png") as plot:
        assert len(np.unique(plot.convert("L"))) > 100
