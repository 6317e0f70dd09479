"""Shapes are drawn, packed and looked for: every label must still lie on its own."""

import json
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

import packline
from tests.support.commands import cli, succeeds
from tests.support.pictures import MODES, exif
from tests.support.scenes import box_of

pytestmark = pytest.mark.usefixtures("server")

FLIPS = "augment={copies: 2, transforms: [{HorizontalFlip: {p: 0.5}}]}"
# What undoes each orientation.
STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


def scene(dice):
    """A red triangle on grey, with a green dot at its left point and a blue one at its right."""
    width, height = 4 * dice.randint(25, 50), 4 * dice.randint(25, 50)
    x, y = width // 2 + dice.randint(-8, 8), height // 2 + dice.randint(-8, 8)
    corners = [(x - dice.randint(15, 22), y - 20), (x + dice.randint(15, 22), y - 12), (x + 5, y + 22)]
    dots = [(x - 6, y - 11), (x + 7, y - 7)]
    image, mask = Image.new("RGB", (width, height), (90, 90, 90)), Image.new("L", (width, height), 3)
    ImageDraw.Draw(image).polygon(corners, (255, 0, 0))
    ImageDraw.Draw(mask).polygon(corners, 200)
    for (left, top), colour in zip(dots, [(255, 255, 0), (255, 0, 255)], strict=True):
        ImageDraw.Draw(image).rectangle((left - 3, top - 3, left + 2, top + 2), colour)
    return image, mask, corners, dots


def save_turned(image, path, orientation):
    path.parent.mkdir(parents=True, exist_ok=True)
    stored = image.transpose(STORED[orientation]) if orientation > 1 else image
    stored.save(path, exif=exif(orientation))


def reddish(pixels):
    return pixels[..., 0] > 172


def overlap(one, other):
    return (one & other).sum() / (one | other).sum()


def pack(source, output, mode, *more):
    settings = ("--size", 96, "--resize", mode, "--codec", "png", "--set", FLIPS, "--workers", 1)
    succeeds("pack", source, "-o", output, *settings, *more)
    records = list(packline.open(output))
    assert len(records) == 32
    return records


@pytest.mark.parametrize("mode", MODES)
def test_boxes_masks_and_points_lie_on_their_shapes(tmp_path, mode):
    dice, images, annotations = random.Random(mode), [], []
    for id in range(16):
        image, mask, corners, dots = scene(dice)
        save_turned(image, tmp_path / f"in/{id}.png", 1 + id % 8)
        images.append({"id": id, "file_name": f"{id}.png", "width": image.width, "height": image.height})
        one = {
            "bbox": list(map(int, box_of(np.asarray(mask) == 200))),
            "keypoints": [*dots[0], 2, *dots[1], 2],
        }
        annotations.append(
            one
            | {"image_id": id, "category_id": 1, "segmentation": [[v + 0.5 for at in corners for v in at]]}
        )
    categories = [{"id": 1, "name": "kite", "keypoints": ["left_dot", "right_dot"]}]
    (tmp_path / "in/ann.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )

    flipped = set()
    for record in pack(
        tmp_path / "in",
        tmp_path / "out",
        mode,
        "--set",
        "source.masks=true",
        "--set",
        "source.upright_boxes=true",
    ):
        pixels, (points,) = record["image"], record["keypoints"]
        assert np.allclose(record["boxes"], [box_of(reddish(pixels))], atol=3)
        assert overlap(record["masks"][0] > 0, reddish(pixels)) > 0.8
        left, right = (pixels[int(points[at + 1]), int(points[at])].argmin() for at in (0, 3))
        assert points[0] < points[3] and {left, right} == {1, 2}
        flipped.add(left)
    assert flipped == {1, 2}


@pytest.mark.parametrize(
    ("mode", "form"), list(zip(MODES, ["lmdb", "tfrecord", "webdataset"] * 2, strict=True))
)
def test_a_label_map_and_a_second_photo_follow_their_image(tmp_path, mode, form):
    dice = random.Random(mode)
    for id in range(16):
        image, mask, _, _ = scene(dice)
        for name, own in (("image", image), ("mask", mask), ("lq", image.reduce(2))):
            save_turned(own, tmp_path / f"in/{name}/{id}.png", 1 + id % 8)
    parts = "source.parts={image: 'image/{id}.png', mask: 'mask/{id}.png', lq: 'lq/{id}.png'}"
    for record in pack(tmp_path / "in", tmp_path / "out", mode, "--set", parts, "--format", form):
        seen = reddish(record["image"])
        assert set(np.unique(record["mask"])) - ({255} if mode == "pad" else set()) == {3, 200}
        assert overlap(record["mask"] == 200, seen) > 0.8
        assert np.allclose(2 * np.array(record["lq"].shape[:2]), seen.shape, atol=1)
        assert np.allclose(2 * np.array(box_of(reddish(record["lq"]))), box_of(seen), atol=6)


def test_a_label_map_keeps_its_indexes_and_its_depth_under_a_lossy_codec(tmp_path):
    values = np.random.default_rng(0).choice([0, 7, 254], (40, 60))
    palette = Image.fromarray(values.astype(np.uint8)).convert("P")
    palette.putpalette([9, 9, 9] * 256)
    masks = {
        "deep": Image.fromarray(values.astype(np.uint16) * 200),
        "palette": palette,
        "small": palette.resize((20, 30)),
    }
    for name, mask in masks.items():
        save_turned(Image.new("RGB", (60, 40), len(name)), tmp_path / f"in/images/{name}.jpg", 1)
        save_turned(mask, tmp_path / f"in/masks/{name}.png", 1)
    report = cli("pack", tmp_path / "in", "-o", tmp_path / "out", "--codec", "jpeg").report
    deep, indexed = packline.open(tmp_path / "out")
    assert np.array_equal(deep["mask"], values * 200) and np.array_equal(indexed["mask"], values)
    (reject,) = report["rejected"]
    assert reject["source"] == "images/small.jpg" and "20x30" in reject["detail"]
