import json

import numpy as np
import pytest

import packline
from packline.annotations import load_type
from packline.annotations.base import View
from packline.torch import loader
from tests.support.commands import succeeds
from tests.support.scenes import scene
from tests.support.sources import listed, write

DIAMOND = [60, 10, 90, 40, 70, 60, 40, 30]


def write_oriented(root, corners=DIAMOND):
    row = " ".join(f"{value / (120, 80)[at % 2]:.6f}" for at, value in enumerate(corners))
    return write(root, {"images/a.png": scene(), "labels/a.txt": f"0 {row}\n", "classes.txt": "ship"})


@pytest.mark.parametrize("corners", [DIAMOND, [60, -2, 90, 28, 70, 48, 40, 18]])
def test_corners_come_out_of_yolo_as_they_went_in(server, tmp_path, corners):
    source = write_oriented(tmp_path / "in", corners)
    succeeds("pack", source, "-o", tmp_path / "out", "--format", "yolo")
    assert (tmp_path / "out/labels/train/a.txt").read_text() == (source / "labels/a.txt").read_text()


def test_they_follow_a_resize_and_a_flip_into_a_batch(server, tmp_path):
    succeeds("pack", write_oriented(tmp_path / "in"), "-o", tmp_path / "out", "--size", "60x40")
    (record,) = packline.open(tmp_path / "out")
    assert (record["rotated_boxes"], record["boxes"]) == (
        [[value / 2 for value in DIAMOND]],
        [[20, 5, 25, 25]],
    )
    assert int(record["masks"].sum()) == pytest.approx(300, rel=0.1)
    (batch,) = loader(tmp_path / "out", workers=0, transform=[{"HorizontalFlip": {"p": 1}}])
    assert batch["rotated_boxes"][0].tolist() == [[[30, 5], [15, 20], [25, 30], [40, 15]]]


def test_a_cut_box_keeps_its_angle_and_shrinks_to_what_is_left():
    kind, long = load_type("rotated_boxes"), [0, 10, 10, 0, 110, 100, 100, 110]
    assert kind.transform(long, np.eye(3), View((50, 50), (0, 0, 50, 50), (50, 50))) == [
        0,
        10,
        10,
        0,
        55,
        45,
        45,
        55,
    ]
    assert kind.transform(DIAMOND, np.eye(3), View((30, 80), (0, 0, 30, 80), (30, 80))) is None


def test_four_corners_that_make_no_rectangle_are_a_polygon(tmp_path):
    fields = listed("auto", write_oriented(tmp_path, [50, 10, 70, 10, 110, 70, 10, 70])).fields[
        "images/a.png"
    ]
    assert "polygons" in fields and "rotated_boxes" not in fields


def test_cvats_rotation_in_coco(tmp_path):
    annotation = {"image_id": 1, "category_id": 1, "bbox": [40, 30, 40, 20], "attributes": {"rotation": 90}}
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 120, "height": 80}],
        "annotations": [annotation],
        "categories": [{"id": 1, "name": "ship"}],
    }
    fields = listed("auto", write(tmp_path, {"a.png": scene(), "export.json": json.dumps(document)})).fields[
        1
    ]
    assert (fields["boxes"], fields["rotated_boxes"]) == (
        [[50, 20, 20, 40]],
        [[70, 20, 70, 60, 50, 60, 50, 20]],
    )
