"""Ultralytics' own loader reads our outputs, and is the oracle for our reading of its layout."""

import random
from pathlib import Path

import numpy as np
import pytest
import yaml

import packline
from tests.scenes.checks import Example, Expected, Label, check_example
from tests.scenes.layouts import KEYPOINTS, label_img, voc, yolo
from tests.scenes.public_layouts import dota
from tests.scenes.trials import NAMES, paint_scenes
from tests.support.commands import succeeds
from tests.support.sources import write

TASKS = {"boxes": "detect", "outlines": "segment", "keypoints": "pose", "corners": "obb"}


def read_with_ultralytics(folder, split, task):
    from ultralytics.data.dataset import YOLODataset

    data = yaml.safe_load((folder / "data.yaml").read_text()) | {"channels": 3}
    data["names"] = dict(enumerate(data["names"])) if isinstance(data["names"], list) else data["names"]
    dataset = YOLODataset(str(folder / data[split]), data=data, task=task, augment=False)
    for at, labels in enumerate(dataset.labels):
        assert len(dataset[at]["cls"]) == len(labels["cls"])  # its transforms take the labels too
        size, objects = labels["shape"][::-1], []
        for row, (number,) in enumerate(labels["cls"].astype(int)):
            x, y, width, height = labels["bboxes"][row] * (size * 2)
            objects.append(
                Label(data["names"][number], number, [x - width / 2, y - height / 2, width, height])
            )
            if labels["segments"]:
                objects[-1].polygons = [labels["segments"][row] * size]
            if task == "pose":
                objects[-1].keypoints = labels["keypoints"][row] * (*size, 1)
        yield Example(Path(labels["im_file"]).name, read_image(labels["im_file"]), objects)


def read_image(path):
    from ultralytics.utils.patches import imread

    return imread(path)[..., ::-1]


@pytest.fixture(params=TASKS)
def painted(request, tmp_path):
    dice = random.Random(request.param)
    dataset = yolo(paint_scenes(dice, 9, orientations=[1]), list(NAMES[:5]), dice, request.param)
    expected = Expected(NAMES, frozenset(dataset.labels), KEYPOINTS)
    return write(tmp_path / "in", dataset.files), TASKS[request.param], expected


@pytest.mark.parametrize("resize", [[], ["--size", 192], ["--size", 256, "--resize", "pad"]], ids=str)
def test_its_labels_of_our_output_fit_the_pixels(server, tmp_path, painted, resize):
    source, task, expected = painted
    succeeds("pack", source, "-o", out := tmp_path / "out", "--format", "yolo", *resize)
    for split, name, count in (("train", "train", 6), ("valid", "val", 3)):
        seen = [check_example(one, expected).split for one in read_with_ultralytics(out, name, task)]
        assert seen == [split] * count
    succeeds("verify", out)


def test_we_read_a_folder_as_it_does(server, tmp_path, painted):
    source, task, _ = painted
    succeeds("pack", source, "-o", tmp_path / "out")
    ours = {Path(record["id"]).name: record for record in packline.open(tmp_path / "out")}
    for example in read_with_ultralytics(source, "train", task):
        record = ours.pop(example.id)
        for at, one in enumerate(example.objects):
            assert one.name == record["classes"][at] and np.allclose(one.box, record["boxes"][at], atol=0.05)
            if one.polygons:
                shape = record["rotated_boxes" if task == "obb" else "polygons"][at]
                assert np.allclose(np.ravel(one.polygons), np.ravel(shape), atol=0.05)
            if task == "pose":
                assert np.allclose(np.ravel(one.keypoints), np.ravel(record["keypoints"][at]), atol=0.05)
    assert not ours


def test_its_oriented_boxes_of_our_dota_output_are_dotas(server, tmp_path):
    dice = random.Random(1)
    scenes = paint_scenes(dice, 6, orientations=[1])
    source = write(tmp_path / "in", dota(scenes, NAMES, dice).files)
    succeeds("pack", source, "-o", tmp_path / "out", "--format", "yolo")
    train = [scene for scene in scenes if scene.split == "train"]
    for scene, example in zip(train, read_with_ultralytics(tmp_path / "out", "train", "obb"), strict=True):
        corners = [one.polygons[0] for one in example.objects]
        assert np.allclose(corners, [one.corners for one in scene.figures], atol=0.01)


def test_it_reads_two_sources_that_were_merged_edited_and_split_anew(server, tmp_path):
    dice, names = random.Random(4), list(NAMES[:5])
    sources = [
        write(tmp_path / one.__name__, one(paint_scenes(dice, 24, orientations=[1]), names, dice).files)
        for one in (voc, label_img)
    ]
    recipe = {
        "source": sources,
        "classes": {"rename": {names[1]: names[0]}, "drop": [names[2]]},
        "split": {"resplit": True, "valid": 0.1, "test": 0.1, "stratify": "classes", "group_copies": False},
        "output": {"format": "yolo"},
    }
    packline.pack(recipe, output=tmp_path / "out")
    for split in ("train", "val", "test"):
        examples = read_with_ultralytics(tmp_path / "out", split, "detect")
        assert {one.name for example in examples for one in example.objects} == {names[0], *names[3:]}


def test_it_does_not_rewrite_a_jpeg_that_had_trailing_bytes(server, tmp_path):
    from tests.support.data import photo

    files = {"images/a.jpg": photo(0) + b"trailer", "labels/a.txt": "0 .5 .5 .2 .2", "classes.txt": "cat"}
    succeeds("pack", write(tmp_path / "in", files), "-o", tmp_path / "out", "--format", "yolo")
    assert len(list(read_with_ultralytics(tmp_path / "out", "train", "detect"))) == 1
    succeeds("verify", tmp_path / "out")
