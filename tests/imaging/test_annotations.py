import json

import numpy as np
import pytest
from pycocotools import mask as coco_masks

import packline
from packline.annotations import rle as masks
from packline.annotations.objects import add_mask_array
from packline.core.errors import Rejected, UsageError
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import FRAME, OBJECT_FIELDS, Schema
from packline.imaging.annotations import transform_annotations
from packline.imaging.render import render
from packline.imaging.stored import decode_stored
from tests.support.commands import succeeds
from tests.support.data import edit_lmdb, lmdb_entries
from tests.support.scenes import (
    BOX,
    HEIGHT,
    OUTLINE,
    WIDTH,
    assert_labels_fit,
    box_of,
    red,
    scene,
    shape,
    write_coco,
)
from tests.support.sources import listed

SCHEMA = Schema(OBJECT_FIELDS | {"masks": "masks"})


def record_of(data, fields, **settings):
    settings = PixelSettings(**{"codec": "png", **settings})
    made = render(data, settings)
    (fields,) = transform_annotations(fields, SCHEMA, (made.width, made.height), made.orientation, settings)
    return add_mask_array({**fields, "image": decode_stored(made.values[0])}, SCHEMA)


def packed_runs(mask):
    runs = coco_masks.encode(np.asfortranarray(mask))
    return {"size": runs["size"], "counts": runs["counts"].decode()}


SETTINGS = [
    *(
        {"mode": mode, "sizes": (64,)}
        for mode in ("cover", "crop", "short_edge", "long_edge", "stretch", "pad")
    ),
    {"mode": "crop", "sizes": (150,)},
    {"mode": "cover", "sizes": (200,), "exact": True},
    {"mode": "cover", "sizes": (64,), "orientation": "ignore"},
    {"codec": "copy"},
    {},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("drawn_upright", [False, True])
def test_labels_lie_on_their_object_in_every_mode_and_orientation(settings, drawn_upright):
    for orientation in range(1, 9):
        data = scene(orientation)
        seen = red(record_of(data, {})["image"]).astype(np.uint8) if drawn_upright else shape()
        box = list(map(int, box_of(seen)))
        for segmentation in (packed_runs(seen), *([] if drawn_upright else [OUTLINE])):
            fields = {"boxes": [box], "masks": [segmentation], FRAME: [*seen.shape[::-1], drawn_upright]}
            assert_labels_fit(record_of(data, fields, **settings))


def test_the_annotated_size_tells_the_frame_and_the_scale():
    upright = red(record_of(scene(6), {})["image"])
    halved = [int(edge) / 2 for edge in box_of(upright)]
    record = record_of(scene(6), {"boxes": [halved], FRAME: [HEIGHT / 2, WIDTH / 2, False]})
    assert record["boxes"] == [box_of(upright)]
    with pytest.raises(Rejected, match="it is 120x80, and its boxes are for 100x100"):
        record_of(scene(), {"boxes": [BOX], FRAME: [100, 100, False]})


@pytest.mark.parametrize("segmentation", [[[1, 2, 3]], {"size": [80, 120], "counts": [5]}, [["a", "b"]], 7])
def test_a_bad_segmentation_is_a_reject(segmentation):
    with pytest.raises(Rejected, match="malformed: it has an annotation"):
        record_of(scene(), {"boxes": [BOX], "masks": [segmentation], FRAME: [0, 0, False]})


def test_runs_agree_with_pycocotools():
    for seed in range(20):
        mask = (np.random.default_rng(seed).random((31, 47)) < seed / 19).astype(np.uint8)
        assert np.array_equal(masks.decode_rle(packed_runs(mask)), mask)
        theirs = coco_masks.frPyObjects(masks.encode_rle(mask), 31, 47)
        assert theirs["counts"].decode() == packed_runs(mask)["counts"]


def test_a_bad_box_rejects_its_image_and_absent_instances_are_named(tmp_path):
    write_coco(tmp_path, {"train": [1]}, box=[1, 2, "wide", 4])
    assert "annotation 2 of instances_train2017.json needs" in listed("coco", tmp_path, instances=True).bad[1]
    assert listed("coco", tmp_path, instances=False).fields == {1: {"captions": ["An L."]}}
    (tmp_path / "annotations/instances_train2017.json").unlink()
    with pytest.raises(UsageError, match=r"needs instances_train2017\.json"):
        listed("coco", tmp_path, instances=True)


def test_numbers_may_be_written_as_text_or_with_a_point(tmp_path):
    file = write_coco(tmp_path, {"train": [1]}) / "annotations/instances_train2017.json"
    text, expected = file.read_text(), listed("coco", tmp_path, masks=False).fields
    for spelled in (str, float):
        file.write_text(json.dumps(json.loads(text, parse_int=spelled)))
        assert listed("coco", tmp_path, masks=False).fields == expected


def test_labels_survive_sizes_growth_repair_and_conversion(server, tmp_path):
    source, out = write_coco(tmp_path / "coco", {"train": [1, 2]}, box=[40, 20, 5, 5]), tmp_path / "out"
    pack = ("pack", source, "-o", out, "--size", "40,80", "--codec", "png", "--resize", "cover")
    succeeds(*pack)
    write_coco(source, {"train": [1, 2, 3]})
    assert succeeds(*pack)["reused"] == 2
    before = lmdb_entries(out / "train")
    fields = json.loads(before["fields-00000000"])
    # The object at the edge is cut off by `cover`, and its label goes with it.
    assert [fields[name] for name in ("boxes", "labels", "classes", "crowd")] == [
        [[14, 10, 30, 40]],
        [7],
        ["ell"],
        [0],
    ]

    edit_lmdb(out / "train", {"80-00000001": None, "fields-00000002": None})
    succeeds("repair", out)
    assert lmdb_entries(out / "train") == before

    again = tmp_path / "again"
    succeeds("pack", out, "-o", again, "--size", 120, "--format", "tfrecord", "--codec", "png")
    for data in (packline.open(out, size=40), packline.open(out), packline.open(again)):
        assert len(data) == 3
        for record in data:
            assert_labels_fit(record)
            assert set(record) == {
                "id",
                "image",
                "captions",
                "boxes",
                "labels",
                "classes",
                "crowd",
                "masks",
                "polygons",
            }
