"""Datumaro and supervision read the same objects as we do, in each layout that one of them has."""

import json
import random
import re
import subprocess
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import packline
from benchmarks.peers.environments import programs_of
from tests.scenes import public_layouts, tool_layouts
from tests.scenes.trials import ONE_FIGURE, paint_scenes
from tests.support.commands import succeeds
from tests.support.sources import write

NAMES = ["kite", "zebra", "car", "boat", "sign"]
# Datumaro leaves Open Images' classes under their ids.
BY_ID = {f"/m/0{at}": name for at, name in enumerate(NAMES)}
# By the peer's name for the format: our writer of it, and the folder to read.
FORMATS = {
    "labelme": (partial(tool_layouts.labelme, task="boxes"), "train"),
    "cvat": (partial(tool_layouts.cvat, task="boxes"), ""),
    "dota": (public_layouts.dota, ""),
    "kitti_detection": (public_layouts.kitti, ""),
    "yolo": (public_layouts.darknet, ""),
    "coco_panoptic": (public_layouts.coco_panoptic, ""),
    "coco_labels": (public_layouts.coco_labels, ""),
    "open_images": (public_layouts.open_images, ""),
    "celeba": (public_layouts.celeba, ""),
    "imagenet_txt": (public_layouts.path_lists, ""),
    "roboflow_multiclass": (public_layouts.tag_columns, ""),
}


def as_the_peer_wants(form, files):
    """The peers know one spelling of each layout, where our writers vary it."""
    moves = {
        "labelme": (r"^Training/", "train/"),
        "coco_panoptic": (r"^(?=\w+2017/)", "images/"),
        "coco_labels": (r"^(?=\w+2017/)", "images/"),
        "imagenet_txt": (r"^[^/]+/", "images/"),
        "open_images": (r"class-descriptions-boxable", "class-descriptions"),
    }
    return {re.sub(*moves.get(form, ("^$", "")), name): data for name, data in files.items()}


@pytest.mark.parametrize("form", FORMATS)
def test_they_read_what_we_read(server, tmp_path, form):
    dice, (layout, inner) = random.Random(2), FORMATS[form]
    scenes = paint_scenes(dice, 6, one_figure=layout in ONE_FIGURE, orientations=[1])
    # Datumaro cannot merge the splits of these.
    is_unsplit = form in ("labelme", "dota", "kitti_detection")
    scenes = [one for one in scenes if one.split == "train" or not is_unsplit]
    files = layout([replace(one, index=one.number, suffix=".jpg") for one in scenes], NAMES, dice).files
    source = write(tmp_path / "in", as_the_peer_wants(form, files)) / inner
    command = [
        programs_of("converters") / "python",
        Path(__file__).with_name("peer_readers.py"),
        form,
        source,
    ]
    theirs = json.loads(subprocess.check_output(command).splitlines()[-1])
    succeeds("pack", source, "-o", tmp_path / "out")
    splits = ["train"] if is_unsplit else ["train", "valid"]
    ours = {
        Path(str(one["id"])).stem: one for split in splits for one in packline.open(tmp_path / "out", split)
    }
    assert ours.keys() == theirs.keys() and len(ours) >= 4
    for name, record in ours.items():
        objects = [
            (BY_ID.get(label, label), box) for label, box in theirs[name]["objects"] if label != "DontCare"
        ]
        assert bool(objects) == ("boxes" in record)
        if not objects:
            assert theirs[name]["tags"] == [record["class"]]
            continue
        edges = [[x, y, x + width, y + height] for x, y, width, height in record["boxes"]]
        # Datumaro gives a mask the box of its pixels' centres, and CelebA's face the person's number.
        slack, is_named = 2 if form in ("coco_panoptic", "open_images") else 0.02, form != "celeba"
        fits = np.array(
            [
                [
                    np.allclose(box, other, atol=slack) and (own == label or not is_named)
                    for label, other in objects
                ]
                for own, box in zip(record["classes"], edges, strict=True)
            ]
        )
        assert fits.any(0).all() and fits.any(1).all(), (name, objects, edges)
