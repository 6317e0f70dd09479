"""Fused crops and flips, beside the libraries' own. A picture's red and green are each pixel's x and y."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from scipy.stats import ks_2samp
from torchvision import transforms
from torchvision.transforms import v2

from packline.core.errors import UsageError
from packline.core.schema import BOX_FIELDS, Schema
from packline.dataset.reader import as_callable
from packline.imaging.augment import crops
from packline.imaging.augment.fused import fuse_transforms
from packline.imaging.augment.transforms import library
from packline.torch import loader
from packline.torch.seeding import seed_record
from tests.support.commands import succeeds
from tests.support.pictures import noise, saved
from tests.support.sources import write

A, PHOTOS = library(), Schema({"image": "photo", "label": "label"})


def ramp(width, height):
    rows, columns = np.indices((height, width))
    return np.dstack([columns, rows, 0 * rows]).astype(np.uint8)


def measure(transform, pixels, seed):
    """The first and the last x and y in the result, which say where it was cut, and whether it was flipped."""
    seed_record(transform, seed, 0, 0)
    image = transform({"image": pixels})["image"]
    image = image.permute(1, 2, 0).numpy() if torch.is_tensor(image) else image
    (left, top, _), (right, bottom, _) = image[0, 0].astype(int), image[-1, -1].astype(int)
    width, height = abs(right - left) + 1, abs(bottom - top) + 1
    return left, top, right, bottom, width * height, width / height, right < left, bottom < top


@pytest.mark.parametrize(
    ("steps", "size"),
    [
        ([A.RandomResizedCrop((40, 48)), A.HorizontalFlip(p=0.3)], (120, 80)),
        ([A.VerticalFlip(), A.RandomCrop(30, 40)], (50, 35)),
        ([A.RandomResizedCrop((32, 32), scale=(0.5, 1))], (200, 40)),  # mostly falls back to the centre
        ([v2.RandomResizedCrop((40, 48), ratio=(0.5, 1)), v2.RandomHorizontalFlip(0.3)], (120, 80)),
        (transforms.Compose([transforms.RandomCrop((30, 40)), transforms.RandomVerticalFlip()]), (50, 35)),
        (transforms.RandomResizedCrop(32, scale=(0.5, 1)), (40, 200)),
    ],
)
def test_crops_and_flips_have_the_librarys_distribution(steps, size):
    fused, pixels = fuse_transforms(steps, PHOTOS), ramp(*size)
    assert fused.rest is None
    ours, theirs = (
        np.array([measure(one, pixels, start + seed) for seed in range(1000)], float).T
        for one, start in ((fused, 0), (as_callable(steps, PHOTOS, None), 1000))
    )
    assert (
        min(ks_2samp(one, other, method="asymp").pvalue for one, other in zip(ours, theirs, strict=True))
        > 0.001
    )


@pytest.mark.parametrize("size", [(20, 30), (48, 64), (150, 200), (30, 200)])
def test_pixels_are_the_librarys_and_antialiased_as_its_own_are(size):
    pixels, whole = np.array(noise(*size)), {"scale": (1, 1), "ratio": (size[0] / size[1],) * 2}
    ours = fuse_transforms(v2.RandomResizedCrop((64, 48), **whole), PHOTOS)({"image": pixels})["image"]
    theirs = v2.functional.resize(torch.from_numpy(pixels).permute(2, 0, 1), (64, 48), antialias=True)
    assert np.abs(ours.astype(int) - theirs.permute(1, 2, 0).numpy()).max() <= 1
    ours = fuse_transforms(A.RandomResizedCrop((64, 48), **whole), PHOTOS)({"image": pixels})["image"]
    assert np.array_equal(ours, A.RandomResizedCrop((64, 48), **whole)(image=pixels)["image"])


class OwnFlip(A.HorizontalFlip):
    pass


@pytest.mark.parametrize(
    "steps",
    [
        [A.RandomResizedCrop((8, 8), interpolation=cv2.INTER_CUBIC)],
        [A.RandomResizedCrop((8, 8), p=0.5)],
        [A.RandomCrop(8, 8, pad_if_needed=True)],
        [A.Blur(), A.HorizontalFlip()],
        [OwnFlip()],
        A.Compose([A.HorizontalFlip()], p=0.5),
        [v2.RandomResizedCrop(8, antialias=False)],
        [v2.RandomResizedCrop(8, interpolation=v2.InterpolationMode.BICUBIC)],
        [v2.RandomCrop(8, padding=4)],
        v2.RandomApply([v2.RandomCrop(8)]),
        lambda record: record,
    ],
)
def test_what_would_differ_is_left_to_the_library(steps):
    assert fuse_transforms(steps, PHOTOS) is None


def test_annotations_are_left_to_the_library_and_a_crop_has_to_fit():
    for types in (BOX_FIELDS, {"mask": "label_map"}, {"lq": "photo"}):
        assert fuse_transforms(["HorizontalFlip"], Schema({"image": "photo", **types})) is None
    with pytest.raises(UsageError, match="does not fit"):
        crops.RandomCrop(9, 4)(ramp(8, 8))


def test_later_steps_run_with_numbers_of_their_own(server, tmp_path):
    succeeds(
        "pack",
        write(tmp_path / "in", {f"{n}.png": saved(Image.fromarray(ramp(9, 7)), "PNG") for n in range(64)}),
        "-o",
        out := tmp_path / "out",
    )
    steps = [A.HorizontalFlip(), A.InvertImg(p=0.5)]
    (batch,) = loader(out, transform=steps, workers=0)
    assert {tuple(one[::2, 0, 0].tolist()) for one in batch["image"]} == {
        (0, 0),
        (8, 0),
        (255, 255),
        (247, 255),
    }
    steps = transforms.Compose([transforms.RandomCrop((7, 8)), transforms.ToTensor()])
    (batch,), (again,) = (loader(out, transform=steps, workers=workers) for workers in (0, 1))
    assert torch.equal(batch["image"], again["image"]) and batch["image"].shape == (64, 3, 7, 8)
    assert {round(255 * float(one[0, 0, 0])) for one in batch["image"]} == {0, 1}
