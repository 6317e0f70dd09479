import pickle

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import packline
from packline.core.errors import UsageError
from packline.core.recipe.loading import load_recipe
from packline.core.schema import OBJECT_FIELDS, Schema
from packline.imaging.augment.pipeline import Pipeline
from packline.imaging.augment.transforms import build_transforms, library
from tests.support.commands import refused, succeeds
from tests.support.data import edit_lmdb, pixels_of, stored, write_photos
from tests.support.scenes import BOX, assert_labels_fit, scene, shape, write_coco

MOVES = "[HorizontalFlip, RandomRotate90, {RandomCrop: {height: 76, width: 76}}]"
FLIP = {"HorizontalFlip": {"p": 1}}
SCHEMA = Schema(OBJECT_FIELDS | {"masks": "masks"})


def labelled():
    corner = np.zeros_like(shape())
    corner[:4, -4:] = 1
    fields = {"boxes": [[116, 0, 4, 4], BOX], "labels": [9, 7], "masks": np.stack([corner, shape()])}
    return {"id": 1, "image": pixels_of(scene()).copy(), **fields}


@pytest.mark.parametrize(
    "given",
    [
        {"transforms": [FLIP], "copies": 2},
        [FLIP, {"copies": 2}],
        {"transforms": [{"name": "HorizontalFlip", "p": 1}], "copies": 2},
        {"transforms": [{"name": "HorizontalFlip", "args": {"p": 1}}], "copies": 2},
    ],
)
def test_each_spelling_of_a_recipes_augment(given):
    assert load_recipe(None, {"augment": given}) == load_recipe(
        None, {"augment": [FLIP], "augment.copies": 2}
    )


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ("HorizontalFlop", "did you mean 'HorizontalFlip'"),
        ({"Rotate": {"limt": 3}}, "did you mean 'limit'"),
        ({"OneOf": {"transforms": [{"Blur": {"p": 7}}]}}, "Blur does not take these arguments"),
        ({"Blur": 3}, "Each transform is written like"),
    ],
)
def test_a_mistaken_transform_is_named(entry, said):
    with pytest.raises(UsageError, match=said):
        build_transforms([entry])


def test_any_pipeline_moves_boxes_and_masks_and_drops_lost_objects():
    a = library()
    steps = [a.Crop(0, 0, 100, 70), a.VerticalFlip(p=1)]
    their_boxes = a.BboxParams("pascal_voc", label_fields=["own"])
    listed = [{"Crop": {"x_max": 100, "y_max": 70}}, {"VerticalFlip": {"p": 1}}, {"copies": 2}]
    for given in (listed, steps, a.Compose(steps), a.Compose(steps, their_boxes), a.Sequential(steps, p=1)):
        record = pickle.loads(pickle.dumps(Pipeline(given, SCHEMA, 255)))(labelled())
        assert (record["boxes"], record["labels"]) == ([[34, 20, 30, 40]], [7])
        assert_labels_fit(record)
    empty = Pipeline([{"Crop": {"x_max": 20, "y_max": 9}}], SCHEMA, 255)(labelled())
    assert (empty["boxes"], empty["masks"].shape) == ([], (0, 9, 20))
    assert Pipeline([FLIP], SCHEMA, 255)(empty)["masks"].shape == (0, 9, 20)


def test_copies_are_for_train_alone_and_are_the_same_however_they_came_about(server, tmp_path, spy):
    source, out = write_coco(tmp_path / "coco", {"train": [2, 3], "val": [5]}), tmp_path / "out"
    options = ["--size", 80, "--codec", "png", "--resize", "cover", "--max-rejects", 1]
    options += ["--set", f"augment.transforms={MOVES}", "--set", "augment.copies=4"]
    succeeds("pack", source, "-o", out, *options)
    assert len(spy.take_decodes()) == 3

    write_coco(source, {"train": [1, 2, 3, 4]})
    (source / "train2017/4.png").write_bytes(b"")
    report = succeeds("pack", source, "-o", out, *options)
    assert [report[key] for key in ("found", "processed", "reused", "rejected_total")] == [5, 1, 3, 1]
    train = list(packline.open(out))
    assert [(one["id"], one["copy"]) for one in train] == [
        (id, copy) for id in (1, 2, 3) for copy in range(4)
    ]
    assert len({str(one["boxes"]) for one in train}) > 6
    for record in train:
        assert_labels_fit(record)
    assert [one["image"].shape for one in packline.open(out, split="valid")] == [(80, 80, 3)]

    edit_lmdb(out / "train", {"80-00000006": None})
    succeeds("repair", out)
    succeeds("pack", source, "-o", tmp_path / "fresh", *options, "--workers", 1)
    assert stored(out) == stored(tmp_path / "fresh")
    assert "augment.copies was 4 and is now 2" in refused(
        "pack", source, "-o", out, *options, "--set", "augment.copies=2"
    )
    assert succeeds("pack", out, "-o", tmp_path / "converted")["splits"]["train"]["records"] == 12


def test_pixels_that_no_store_holds_stop_the_pack(server, tmp_path):
    source = write_photos(tmp_path / "photos", 2)
    assert "such as Normalize" in refused(
        "pack", source, "-o", tmp_path / "out", "--set", "augment=[Normalize]"
    )


def test_workers_and_epochs_draw_different_numbers_which_follow_torchs_seed(server, tmp_path):
    succeeds("pack", write_photos(tmp_path / "photos", 1), "-o", tmp_path / "out")
    data = packline.open(tmp_path / "out", transform=[{"GaussNoise": {"p": 1}}])
    loader = DataLoader(data, sampler=[0] * 4, num_workers=2)

    def epoch():
        return [batch["image"].numpy().tobytes() for batch in loader]

    torch.manual_seed(0)
    first, second = epoch(), epoch()
    assert len({*first, *second}) == 8
    torch.manual_seed(0)
    assert epoch() == first
