"""Merging, filters, buckets, steps, and what a repack says has changed."""

import json

import pytest
from PIL import ImageFilter

import packline
from packline.core.pixel_settings import PixelSettings
from packline.imaging.geometry import choose_bucket, compute_placements, list_buckets
from packline.torch import loader
from tests.support.commands import refused, succeeds
from tests.support.pictures import photo, saved
from tests.support.sources import write, write_zip

STEPS = """
from helper import LEVEL

def paint(record):
    if "skip" in record["id"]:
        return None
    if "bad" in record["id"]:
        raise KeyError("no face")
    record["image"][:4] = LEVEL
    return record | {"bright": record["image"].max() > 9}
"""


def jpeg(width, height, seed, blur=0):
    return saved(photo(width, height, seed).filter(ImageFilter.GaussianBlur(blur)), "JPEG", quality=90)


def test_buckets_and_sizes_that_are_not_square():
    assert (len(list_buckets((512, 512), 64)), choose_bucket((1920, 1080), (512, 512), 64)) == (
        17,
        (640, 384),
    )
    for mode, scaled, size in [
        ("cover", (96, 48), (64, 48)),
        ("pad", (64, 32), (64, 48)),
        ("long_edge", (64, 32), (64, 32)),
        ("stretch", (64, 48), (64, 48)),
        ("crop", (200, 100), (64, 48)),
    ]:
        (placed,) = compute_placements((200, 100), 1, PixelSettings(mode=mode, sizes=("64x48",)))
        assert (placed.scaled, placed.size) == (scaled, size)


def test_two_sources_with_filters_and_buckets(server, tmp_path):
    wide, tall = jpeg(1920, 1080, 1), jpeg(600, 800, 2)
    first = write(tmp_path / "a", {"dog/1.jpg": wide, "dog/small.jpg": jpeg(100, 90, 3), "eel/1.jpg": tall})
    files = {
        "train/cat/1.jpg": jpeg(600, 800, 4),
        "train/dog/blurred.jpg": jpeg(600, 600, 5, 9),
        "val/dog/1.jpg": wide,
    }
    recipe = {
        "source": [first, write_zip(tmp_path / "b.zip", files)],
        "resize": {"mode": "buckets", "size": 512},
        "filter": {"min_size": 256, "min_sharpness": 20},
        "output": tmp_path / "out",
    }
    report = packline.pack(recipe)
    assert (report["excluded_by"], report["rejected_total"]) == ({"min_size": 1, "min_sharpness": 1}, 0)
    assert (report["found"], report["processed"], report["excluded"]) == (6, 4, 2)
    assert report["duplicates"][0]["sources"] == ["a/dog/1.jpg", "b.zip/val/dog/1.jpg"]
    data = packline.open(tmp_path / "out")
    assert {one["id"]: data.classes[one["label"]] for one in data} == {
        "a/dog/1.jpg": "dog",
        "a/eel/1.jpg": "eel",
        "b.zip/train/cat/1.jpg": "cat",
    }
    assert (data[0]["image"].shape, data[0]["bucket"], data[0]["original_size"]) == (
        (384, 640, 3),
        [640, 384],
        [1920, 1080],
    )
    shapes = sorted(batch["image"].shape for batch in loader(tmp_path / "out", batch_size=2, workers=0))
    assert shapes == [(1, 3, 384, 640), (2, 3, 576, 448)]
    shown = (tmp_path / "out/report.html").read_text().partition('id="excluded"')[2]
    assert all(words in shown for words in ("blurred.jpg", "<b>excluded</b> 90", "<b>kept</b> 600"))

    report = packline.pack(recipe, overrides={"filter.classes": ["dog"], "filter.max_aspect": 2})
    assert (report["processed"], report["reused"], report["changes"]["excluded"]["total"]) == (0, 2, 2)
    assert packline.pack(recipe | {"filter": {}})["processed"] == 4
    assert packline.pack(recipe)["processed"] == 0


def test_the_dry_run_estimates_filters_and_mistakes_are_named(tmp_path):
    source = write(
        tmp_path / "a", {"dog/1.jpg": jpeg(40, 40, 1), "dog/1.txt": "A dog", "dog/2.jpg": jpeg(40, 40, 2)}
    )
    estimate = succeeds("pack", source, "--dry-run", "--set", "filter.require=[captions]")["estimate"]
    assert (estimate["excluded"], estimate["rejects"]) == (1, 0)
    assert "did you mean 'dog'" in refused("pack", source, "--dry-run", "--set", "filter.classes=[dogs]")
    table = write(tmp_path / "b", {"1.jpg": jpeg(40, 40, 3), "metadata.csv": "file_name,label\n1.jpg,0.5\n"})
    assert "field label" in refused("pack", source, table, "--dry-run")
    assert "no images" in refused("pack", source, write(tmp_path / "c", {".keep": ""}), "--dry-run")


@pytest.mark.parametrize("form", ["lmdb", "parquet", "tfrecord"])
def test_steps_follow_their_code_and_only_the_callers_recipe_runs_any(server, tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    files = {
        f"in/{name}.png": saved(photo(8, 8, seed), "PNG") for seed, name in enumerate(("a", "bad", "skip"))
    }
    recipe = {
        "source": "in",
        "steps": ["mine:paint"],
        "output": {"path": "out", "format": form},
        "run": {"workers": 1},
    }
    write(tmp_path, files | {"mine.py": STEPS, "helper.py": "LEVEL = 200", "r.yaml": json.dumps(recipe)})
    report = succeeds("pack", "r.yaml")
    (reject,) = report["rejected"]
    assert reject["reason"] == "step_failed" and 'raise KeyError("no face")' in reject["detail"]
    assert report["excluded_by"] == {"mine:paint": 1}
    (record,) = packline.open("out")
    assert (record["image"][0, 0, 0], record["bright"]) == (200, True)
    if form != "lmdb":
        (tmp_path / "out/manifest.json").unlink()
        succeeds("pack", "out/train", "-o", "copy")
        assert "bright" in str(packline.open("copy")[0])
        return
    assert succeeds("pack", "r.yaml")["processed"] == 0

    write(tmp_path, {"helper.py": "open('ran', 'w'); LEVEL = 100"})
    assert "--recipe" in refused("repair", "out", "--indices", 0)
    assert "as it was" in refused("repair", "out", "--indices", 0, "--recipe", "r.yaml")
    succeeds("verify", "out"), succeeds("pack", "out", "-o", "copy")
    assert not (tmp_path / "ran").exists()
    assert succeeds("pack", "r.yaml")["processed"] == 1 and packline.open("out")[0]["image"][0, 0, 0] == 100
    assert succeeds("repair", "out", "--indices", 0, "--recipe", "r.yaml")["processed"] == 1
    write(tmp_path, {"helper.py": "import absent"})
    assert "does not load" in refused("pack", "r.yaml")


def test_a_repack_says_what_changed(server, tmp_path):
    names = ["cat/gone.jpg", "cat/edited.jpg", "cat/wrong.jpg", "cat/old.jpg", "dog/same.jpg"]
    source = write(tmp_path / "in", {name: jpeg(16, 16, seed) for seed, name in enumerate(names)})
    assert "changes" not in succeeds("pack", source, "-o", tmp_path / "out")
    (source / "cat/gone.jpg").unlink()
    (source / "cat/wrong.jpg").rename(source / "dog/wrong.jpg")
    (source / "cat/old.jpg").rename(source / "cat/new.jpg")
    write(source, {"cat/edited.jpg": jpeg(16, 16, 8), "dog/added.jpg": jpeg(16, 16, 9)})
    changes = succeeds("pack", source, "-o", tmp_path / "out")["changes"]
    assert {kind: own["examples"] for kind, own in changes.items()} == {
        "added": ["dog/added.jpg"],
        "removed": ["cat/gone.jpg"],
        "excluded": [],
        "replaced": ["cat/edited.jpg"],
        "relabelled": ["dog/wrong.jpg"],
        "renamed": ["cat/new.jpg"],
    }
