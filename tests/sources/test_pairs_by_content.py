"""Parallel folders whose names say nothing, or the wrong thing."""

import io

import pytest
from PIL import Image, ImageFilter

from packline.core.items import FieldDeclaration
from tests.scenes.painting import encode
from tests.support.data import photo
from tests.support.sources import listed, write

CHANGES = {
    "blurred": lambda one: one.filter(ImageFilter.GaussianBlur(1)),
    "smaller": lambda one: one.reduce(2),
}


def write_pairs(root, first, second, change):
    for number in range(5):
        data = photo(number, (96, 64), "PNG")
        changed = encode(CHANGES[change](Image.open(io.BytesIO(data))), "PNG")
        write(root, {f"{first}/{number}.png": data, f"{second}/{number}.png": changed})
    return root


@pytest.mark.parametrize(
    ("first", "second", "change", "part"),
    [
        ("sharp", "blur", "blurred", "lq"),
        ("zeta", "alpha", "smaller", "lq"),
        ("trainA", "trainB", "blurred", "pair"),
        ("input", "gt", "blurred", "gt"),
    ],
)
def test_photos_that_show_the_same_are_one_record(tmp_path, first, second, change, part):
    found = listed("auto", write_pairs(tmp_path, first, second, change))
    assert [one.location for one in found.good.values()] == [
        {"image": f"{first}/{number}.png", part: f"{second}/{number}.png"} for number in range(5)
    ]
    assert {part: "photo"} in [one.types for one in found.of(FieldDeclaration)]


@pytest.mark.parametrize("folders", [("real", "fake"), ("train", "val")])
def test_forgeries_and_splits_are_no_pairs(tmp_path, folders):
    assert len(listed("auto", write_pairs(tmp_path, *folders, "blurred")).good) == 10
