"""`tile`: pictures cut into records."""

import hashlib
import io
import random
from collections import Counter
from dataclasses import replace

import numpy as np
from PIL import Image

import packline
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import BOX_FIELDS, Schema
from packline.core.tiles import list_tiles
from packline.imaging.tile_annotations import cut_annotations
from tests.scenes.painting import encode
from tests.scenes.public_layouts import dota
from tests.scenes.trials import NAMES, as_options, paint_scenes
from tests.support.commands import cli, refused, succeeds
from tests.support.data import edit_lmdb, lmdb_entries, photo
from tests.support.sources import write


def test_tiles_cover_the_picture_and_the_last_are_flush():
    assert list_tiles((100, 30), (40, 40), 10) == [(0, 0, 40, 30), (30, 0, 40, 30), (60, 0, 40, 30)]
    assert [tile[:2] for tile in list_tiles((50, 41), (40, 40), 0)] == [(0, 0), (10, 0), (0, 1), (10, 1)]
    assert list_tiles((5, 5), (40, 40), 39) == [(0, 0, 5, 5)]


def test_min_visible_drops_slivers_and_loses_no_object():
    boxes = [[8, 1, 10, 2], [6, 6, 9, 9], [0, 0, 20, 20]]
    fields = {"boxes": boxes, "labels": [0, 1, 2], "classes": ["sliver", "corner", "huge"]}
    each = cut_annotations(
        fields, Schema(BOX_FIELDS), (20, 20), 1, PixelSettings(), list_tiles((20, 20), (10, 10), 0), 0.5
    )
    assert [one["classes"] for one in each] == [["huge"], ["sliver", "huge"], ["huge"], ["corner", "huge"]]
    assert each[1]["boxes"] == [[0, 1, 8, 2], [0, 0, 10, 10]]


def test_tiles_put_together_give_the_pixels_and_the_objects(server, tmp_path):
    dice = random.Random(3)
    scenes = [replace(one, suffix=".png", orientation=6) for one in paint_scenes(dice, 2)]
    dataset = dota(scenes, NAMES, dice)
    options = as_options(dataset.settings | {"tile": {"size": 128, "overlap": 80}})
    succeeds("pack", write(tmp_path / "in", dataset.files), "-o", tmp_path / "tiles", *options)
    succeeds("pack", tmp_path / "in", "-o", tmp_path / "whole", *as_options(dataset.settings))
    for whole in packline.open(tmp_path / "whole"):
        canvas, corners = np.zeros_like(whole["image"]), []
        for tile in (one for one in packline.open(tmp_path / "tiles") if one["source_id"] == whole["id"]):
            x, y, width, height = tile["tile"]
            canvas[y : y + height, x : x + width] = tile["image"]
            corners += [np.add(one, [x, y] * 4) for one in tile["rotated_boxes"]]
        assert np.array_equal(canvas, whole["image"])
        assert all(
            np.abs(np.subtract(corners, one)).max(axis=1).min() < 0.02 for one in whole["rotated_boxes"]
        )


def test_growth_renames_and_repairs_count_in_tiles(server, tmp_path):
    source = write(tmp_path / "in", {f"{number}.jpg": photo(number, (64, 32)) for number in range(6)})
    write(source, {"copy.jpg": photo(1, (64, 32)), "bad.jpg": "no picture"})
    command = ("pack", source, "-o", out := tmp_path / "out", "--valid", 0.4, "--set", "tile=32", "--shuffle")

    def list_splits():
        return {
            (one["source_id"], split) for split in ("train", "valid") for one in packline.open(out, split)
        }

    report = succeeds(*command)
    before = dict(list_splits())
    assert (report["processed"], report["rejected_total"], len(list_splits())) == (14, 1, 7)
    assert before["copy.jpg"] == before["1.jpg"] and succeeds(*command)["processed"] == 0
    write(source, {"new.jpg": photo(9, (96, 32))})
    (source / "2.jpg").rename(source / "two.jpg")
    report = succeeds(*command)
    assert (report["processed"], report["changes"]["added"]["total"]) == (3, 3)
    assert dict(list_splits())["two.jpg"] == before["2.jpg"] and len(list_splits()) == 8

    entries = lmdb_entries(out / "train")
    edit_lmdb(
        out / "train",
        {(key := min(one for one in entries if one.startswith("full-"))): entries[key][:-20] + bytes(20)},
    )
    assert cli("verify", out).status == 1 and succeeds("repair", out)["processed"] == 1
    assert lmdb_entries(out / "train") == entries and "--overwrite" in refused(*command, "--set", "tile=16")


def test_one_decode_serves_all_tiles_of_a_shuffled_store(server, spy, tmp_path):
    files = {f"{number}.jpg": photo(number, (96, 64)) for number in range(3)}
    succeeds(
        "pack",
        write(tmp_path / "in", files),
        "-o",
        tmp_path / "out",
        "--format",
        "webdataset",
        "--set",
        "tile=32",
    )
    decodes = Counter(spy.take_decodes())
    assert [decodes[hashlib.sha1(data).hexdigest()] for data in files.values()] == [1] * 3
    assert len(packline.open(tmp_path / "out")) == 18


def test_second_photos_empty_tiles_and_exclusions(server, tmp_path):
    large = Image.open(io.BytesIO(photo(0, (64, 32), "PNG")))
    pairs = write(
        tmp_path / "pairs", {"hr/a.png": encode(large, "PNG"), "lr/a.png": encode(large.reduce(2), "PNG")}
    )
    ids = write(tmp_path, {"ids": "hr/a.png@0_0"}) / "ids"
    succeeds("pack", pairs, "-o", tmp_path / "a", *as_options({"tile": 32, "filter.exclude": str(ids)}))
    (record,) = packline.open(tmp_path / "a")
    assert np.array_equal(record["lq"], np.asarray(large.reduce(2))[:, 16:])

    source = write(
        tmp_path / "in",
        {"images/a.jpg": photo(0, (160, 160)), "labels/a.txt": "0 .05 .05 .05 .05", "classes.txt": "a"},
    )
    succeeds("pack", source, "-o", tmp_path / "b", *as_options({"tile": {"size": 16, "keep_empty": 0.2}}))
    counts = Counter(len(one["boxes"]) for one in packline.open(tmp_path / "b"))
    assert counts[1] == 1 and 10 <= counts[0] <= 30
