"""torchvision's transforms, on records with and without annotations."""

import numpy as np
import pytest
import torch
from torchvision import transforms as v1
from torchvision.transforms import v2

from packline.core.errors import UsageError
from packline.core.schema import OBJECT_FIELDS, Schema
from packline.dataset.reader import as_callable
from tests.support.data import pixels_of
from tests.support.scenes import BOX, box_of, red, scene, shape

SCHEMA = Schema(
    OBJECT_FIELDS | {"masks": "masks"} | {"keypoints": "keypoints"} | {"mask": "label_map"},
    {"": {"flip": [1, 0]}},
)


def record():
    return {
        "image": np.array(pixels_of(scene())),
        "mask": shape() * 7,
        "boxes": [[0, 0, 5, 5], BOX],
        "labels": [9, 7],
        "classes": ["edge", "ell"],
        "masks": np.stack([shape() * 0, shape()]),
        "keypoints": [[1, 1, 2, 2, 2, 2], [40, 20, 2, 60, 44, 1]],
    }


@pytest.mark.parametrize("kit", [v1, v2])
@pytest.mark.parametrize("ending", ["ToTensor", "ConvertImageDtype"])
@pytest.mark.filterwarnings("ignore:The transform `ToTensor")
def test_both_versions_move_every_annotation(kit, ending):
    last = kit.ToTensor() if ending == "ToTensor" else kit.ConvertImageDtype(torch.float32)
    steps = [kit.CenterCrop(76), kit.RandomApply([kit.RandomHorizontalFlip(1)], 1), kit.Resize(152), last]
    made = as_callable(kit.Compose(steps), SCHEMA, None)(record())
    seen = red((made["image"] * 255).permute(1, 2, 0).numpy())
    assert np.allclose(made["boxes"][0], box_of(seen), atol=1)
    assert ((made["masks"][0].numpy() > 0) != seen).sum() < 20 and made["mask"].unique().tolist() == [0, 7]
    assert np.allclose(made["keypoints"][0], [76, 84, 1, 116, 36, 2], atol=1.1)
    assert made["classes"] == ["ell"]

    alone = as_callable(steps, Schema({}), None)({"id": 1, "image": record()["image"]})
    assert torch.allclose(alone["image"], made["image"], atol=0.02)


def test_an_object_that_is_dropped_leaves_every_list():
    schema = Schema(OBJECT_FIELDS | {"masks": "masks"})
    made = as_callable([v2.CenterCrop(76), v2.SanitizeBoundingBoxes()], schema, None)(record())
    assert (made["labels"], made["classes"], len(made["boxes"]), len(made["masks"])) == ([7], ["ell"], 1, 1)


@pytest.mark.parametrize(
    "steps", [[v1.Resize(8), v1.Lambda(abs)], [v2.Resize(8), abs], [v2.Resize(8), "Blur"]]
)
def test_one_that_cannot_be_applied_is_an_error(steps):
    with pytest.raises(UsageError, match="torchvision"):
        as_callable(steps, SCHEMA, None)
