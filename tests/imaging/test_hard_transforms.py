"""Transforms that lose keypoints, or that need more than the image, when a library is left to itself."""

import tracemalloc

import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from packline.annotations.rle import encode_rle
from packline.core.schema import OBJECT_FIELDS, Schema
from packline.dataset.reader import as_callable
from packline.imaging.augment.pipeline import Pipeline

POSE = Schema(OBJECT_FIELDS | {"keypoints": "keypoints"}, {"": {"flip": [1, 0]}})
MASKS = Schema(OBJECT_FIELDS | {"masks": "masks"})


def posed():
    """The first keypoint is on a red dot, and the second on a green one."""
    image = np.full((80, 120, 3), 60, np.uint8)
    image[26:34, 36:44], image[46:54, 66:74] = (255, 0, 0), (0, 255, 0)
    fields = {"boxes": [[30, 20, 50, 40]], "labels": [0], "keypoints": [[40, 30, 2, 70, 50, 2]]}
    return {"image": image, **fields}


def list_dots(image, points):
    return [
        "rgb"[image[int(y), int(x)].argmax()] if np.ptp(image[int(y), int(x)]) > 150 else ""
        for x, y, _ in points
    ]


@pytest.mark.parametrize("name", ["ElasticTransform", "GridDistortion", "OpticalDistortion"])
@pytest.mark.parametrize("flips", [0, 1])
def test_a_flip_beside_a_distortion_swaps_left_and_right(name, flips):
    pipeline = Pipeline([{"HorizontalFlip": {"p": flips}}, {name: {"p": 1}}], POSE, 255)
    for seed in range(8):
        pipeline.seed(seed)
        made = pipeline(posed())
        assert list_dots(made["image"], np.reshape(made["keypoints"], (2, 3))) == list(
            "gr" if flips else "rg"
        )


def test_each_copy_in_a_reflected_border_has_its_own_keypoints():
    made = Pipeline([{"PadIfNeeded": {"min_height": 80, "min_width": 360, "border_mode": 2}}], POSE, 255)(
        posed()
    )
    by_place = sorted(zip(made["boxes"], made["keypoints"], strict=True))
    dots = [list_dots(made["image"], np.reshape(points, (2, 3))) for _, points in by_place]
    assert dots == [["g", "r"], ["r", "g"], ["g", "r"]]


@pytest.mark.parametrize("step", [v2.SanitizeKeyPoints(), v2.ClampKeyPoints(), v2.ToPureTensor()], ids=str)
def test_torchvisions_steps_for_keypoints(step):
    made = as_callable([v2.CenterCrop((80, 30)), step], POSE, None)(posed())
    assert np.allclose(np.ravel(made["keypoints"]), [0, 0, 0, 25, 50, 2])


@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_steps_after_to_tensor_reach_both_photos():
    record, steps = (
        {"image": posed()["image"], "lq": posed()["image"]},
        [v2.ToTensor(), v2.RandomHorizontalFlip(1)],
    )
    made = as_callable([*steps, v2.Normalize([0.5] * 3, [0.5] * 3)], Schema({"lq": "photo"}), None)(record)
    assert torch.equal(made["image"], made["lq"]) and made["lq"][0, 30, 80] == 1


def masked():
    mask = np.zeros((80, 120), np.uint8)
    mask[60:70, 100:110] = 1
    return {"image": posed()["image"], "boxes": [[100, 60, 10, 10]], "labels": [0], "masks": mask[None]}


def test_transforms_that_choose_their_place_by_the_mask():
    made = Pipeline([{"CropNonEmptyMaskIfExists": {"height": 20, "width": 20}}], MASKS, 255)(masked())
    assert made["masks"].any() and made["image"].shape == (20, 20, 3)
    made = Pipeline([{"MaskDropout": {"p": 1}}], MASKS, 255)(masked())
    assert not made["image"][60:70, 100:110].any() and made["image"][:60].any()


def test_many_masks_are_never_all_held_as_pixels():
    """As pixels, they would take 300 MB."""
    boxes, masks, mirrored = [[40 * (at % 20), 30 * (at // 20), 10, 10] for at in range(400)], [], []
    for x, y, _, _ in boxes:
        (mask := np.zeros((750, 1000), np.uint8))[y : y + 10, x : x + 10] = 1
        masks.append(encode_rle(mask))
        mirrored.append(encode_rle(mask[:, ::-1]))
    fields = {"boxes": boxes, "labels": [0] * 400, "masks": masks}
    pipeline = Pipeline([{"HorizontalFlip": {"p": 1}}], MASKS, 255)
    tracemalloc.start()
    made = pipeline({"image": np.zeros((750, 1000, 3), np.uint8), **fields})
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert made["masks"] == mirrored and peak < 150e6
