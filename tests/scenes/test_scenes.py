"""Painted scenes, whose labels can be read back from their pixels."""

import random
from collections import Counter

import pytest

import packline
from packline.core.items import Item
from packline.core.schema import Schema
from packline.sources.layouts.yolo.class_files import ClassFiles
from tests.scenes.checks import Expected, WrongLabel
from tests.scenes.layouts import KEYPOINTS, yolo
from tests.scenes.pixels import Picture
from tests.scenes.trials import (
    LAYOUTS,
    NAMES,
    NOT_IN_A_ZIP,
    ONE_FIGURE,
    as_options,
    check_output,
    paint_scenes,
    run_trial,
)
from tests.support.commands import succeeds
from tests.support.sources import listed, write, write_zip


@pytest.mark.parametrize("seed", range(len(LAYOUTS)), ids=[layout.__name__ for layout in LAYOUTS])
def test_every_label_fits_its_pixels(server, tmp_path, seed):
    assert run_trial(seed, tmp_path, 3).total() >= 3


@pytest.mark.parametrize(
    "layout", [one for one in LAYOUTS if one not in NOT_IN_A_ZIP], ids=lambda one: one.__name__
)
def test_a_zip_is_read_like_its_folder(tmp_path, layout):
    dice = random.Random(1)
    files = layout(paint_scenes(dice, 3, one_figure=layout in ONE_FIGURE), list(NAMES[:5]), dice).files
    folder, archive = (
        listed("auto", one) for one in (write(tmp_path / "in", files), write_zip(tmp_path / "in.zip", files))
    )
    items = [
        [(one.id, one.split, one.fields, one.frame, one.problem) for one in own.of(Item)]
        for own in (folder, archive)
    ]
    assert (
        items[0] == items[1] and len(items[0]) == 3 and not folder.bad and folder.notices == archive.notices
    )


def mirror(one):
    return one._replace(box=[1 - one.box[0] - one.box[2], *one.box[1:]])


def swap_class(one):
    return one._replace(label=(one.label + 1) % 5, name=NAMES[(one.label + 1) % 5])


@pytest.mark.parametrize("fault", [mirror, swap_class, None], ids=["mirrored", "swapped class", "sides kept"])
def test_a_fault_that_is_put_in_is_found(server, tmp_path, monkeypatch, fault):
    dice, read = random.Random(0), ClassFiles.read_objects
    dataset = yolo(paint_scenes(dice, 3), list(NAMES[:5]), dice, "keypoints")
    if fault:
        monkeypatch.setattr(ClassFiles, "read_objects", lambda *given: list(map(fault, read(*given))))
    succeeds("pack", write(tmp_path / "in", dataset.files), "-o", tmp_path / "out", "--workers", 1)
    monkeypatch.setattr(Schema, "flip_of", lambda *_: (0, 1, 2))
    expected, flip = Expected(NAMES, frozenset(dataset.labels), KEYPOINTS), [{"HorizontalFlip": {"p": 1}}]
    with pytest.raises(WrongLabel):
        check_output(tmp_path / "out", "lmdb", {"train": 2}, expected, transform=None if fault else flip)


def test_random_transforms_draw_their_own_numbers(server, tmp_path):
    (scene,) = paint_scenes(random.Random(0), 1, one_figure=True)
    source, flips = write(tmp_path / "in", {"a.png": scene.file()}), ["HorizontalFlip", "VerticalFlip"]
    succeeds(
        "pack", source, "-o", tmp_path / "out", *as_options({"augment": {"transforms": flips, "copies": 80}})
    )
    succeeds("pack", source, "-o", tmp_path / "plain")
    from packline.torch import loader

    batches = loader(tmp_path / "plain", transform=flips, workers=0)
    loaded = [batch["image"][0].permute(1, 2, 0).numpy() for _ in range(80) for batch in batches]
    for images in ([record["image"] for record in packline.open(tmp_path / "out")], loaded):
        poses = Counter(Picture(image).figures[0].pose for image in images)
        assert len(poses) == 4 and min(poses.values()) >= 8, poses
