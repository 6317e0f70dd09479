"""Photos beside masks, pairs, and patterns."""

import pytest
import yaml

from packline.cli import main
from packline.core.bundles import split_bundle
from tests.support.pictures import photo, saved
from tests.support.sources import listed, write

CITIES = {
    "image": "leftImg8bit/{split}/*/{id}_leftImg8bit.png",
    "mask": "gtFine/{split}/*/{id}_gtFine_labelIds.png",
    "instances": {"path": "gtFine/{split}/*/{id}_gtFine_instanceIds.png", "type": "label_map"},
}


def named(root, *names):
    """Each file holds its own name, after a PNG's first bytes."""
    return write(root, {name: b"\x89PNG\r\n\x1a\n" + name.encode() for name in names})


def parts_of(found, id):
    return {name: bytes(data[8:]).decode() for name, data in split_bundle(found.read(id))[1].items()}


@pytest.mark.parametrize(
    ("image", "name", "part", "split"),
    [
        ("images/1.jpg", "mask", "masks/1.png", None),
        ("images/validation/1.jpg", "mask", "annotations/validation/1.png", "valid"),
        ("train/images/1.jpg", "mask", "train/labels/1.png", "train"),
        ("gt/1.png", "lq", "lq/1.png", None),
        ("HR/1.png", "lq", "LR/1.png", None),
    ],
)
def test_the_usual_folders_need_no_recipe(tmp_path, image, name, part, split):
    found = listed("auto", named(tmp_path, image, part))
    assert (found.places, parts_of(found, image)) == ({image: (split, None)}, {name: part})


def test_half_a_pair_is_named(tmp_path):
    found = listed("auto", named(tmp_path, "gt/1.png", "lq/1.png", "gt/2.png", "lq/3.png"))
    assert list(found.good) == ["gt/1.png"]
    assert "lq" in found.bad["gt/2.png"] and "lq/3.png" in found.notices


def cities(root):
    ends = ("gtFine_labelIds", "gtFine_instanceIds", "gtFine_color")
    for split, id in (("train", "ulm_01"), ("train", "ulm_02"), ("val", "bonn_01")):
        names = [f"gtFine/{split}/{id[:-3]}/{id}_{end}.png" for end in ends]
        named(root, f"leftImg8bit/{split}/{id[:-3]}/{id}_leftImg8bit.png", *names)
    return root


def test_patterns_join_any_layout_and_name_what_they_leave(tmp_path):
    found = listed("folder", cities(tmp_path), parts=CITIES)
    (id,) = [id for id, item in found.good.items() if item.split == "valid"]
    assert parts_of(found, id) == {
        "mask": "gtFine/val/bonn/bonn_01_gtFine_labelIds.png",
        "instances": "gtFine/val/bonn/bonn_01_gtFine_instanceIds.png",
    }
    assert (
        len(found.good) == 3 and "(3, the first is gtFine/train/ulm/ulm_01_gtFine_color.png)" in found.notices
    )


def test_without_patterns_no_class_is_invented_and_init_proposes_them(tmp_path):
    source = cities(tmp_path / "in")
    for file in source.rglob("*.png"):
        file.write_bytes(saved(photo(16, 16).quantize(4) if "gtFine" in file.name else photo(16, 16), "PNG"))
    found = listed("auto", source)
    assert {name for _, name in found.places.values()} == {None}
    assert all("labelIds" in item.location["mask"] for item in found.good.values())

    assert main(["init", str(source), "-o", str(tmp_path / "recipe.yaml")]) == 0
    parts = yaml.safe_load((tmp_path / "recipe.yaml").read_text())["source"]["parts"]
    assert (parts["image"], parts["mask"]) == tuple(
        CITIES[name].replace("*", "{folder}") for name in ("image", "mask")
    )
