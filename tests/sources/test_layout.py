"""Which folders are splits and which are classes."""

import random

import pytest

from tests.support.sources import JPEG, listed, write, write_zip


def tree(root, *names):
    return listed("auto", write(root, dict.fromkeys(names, JPEG)))


@pytest.mark.parametrize("above", ["", "pets/", "archive/pets/", "images/"])
@pytest.mark.parametrize(
    ("train", "valid"),
    [("train", "val"), ("Training", "Validation"), ("train2017", "val2017"), ("seg_train", "seg_val")],
)
def test_splits_in_any_spelling_and_at_any_depth(tmp_path, above, train, valid):
    truth = {
        f"{above}{folder}/{name}/1.jpg": (split, name)
        for folder, split in ((train, "train"), (valid, "valid"))
        for name in ("cat", "dog")
    }
    assert tree(tmp_path, *truth).places == truth


def test_a_class_may_be_named_train(tmp_path):
    found = tree(tmp_path, "bus/1.jpg", "car/1.jpg", "train/1.jpg")
    assert list(found.places.values()) == [(None, "bus"), (None, "car"), (None, "train")]
    assert "train/ is not read as a split" in found.notices


def test_splits_within_the_classes(tmp_path):
    truth = {f"{name}/{split}/1.jpg": (split, name) for name in ("cat", "dog") for split in ("train", "test")}
    assert tree(tmp_path, *truth).places == truth


def test_tiny_imagenet_labels_val_from_its_list(tmp_path):
    write(tmp_path, {"val/val_annotations.txt": "v0.JPEG\tn2\t0\t0\t9\t9\nv1.JPEG\tn1\t0\t0\t9\t9\n"})
    names = ["train/n1/images/a.JPEG", "train/n2/images/b.JPEG", "val/images/v0.JPEG", "val/images/v1.JPEG"]
    found = tree(tmp_path, *names)
    assert [found.places[name] for name in names] == [
        ("train", "n1"),
        ("train", "n2"),
        ("valid", "n2"),
        ("valid", "n1"),
    ]
    assert [found.fields[name]["label"] for name in names] == [0, 1, 1, 0]


def test_annotations_that_nothing_read_are_named(tmp_path):
    write(tmp_path, {"a.csv": "x,y\n1,2\n", "cat/1.xml": "<a/>", "README.md": "Pets"})
    notices = tree(tmp_path, "cat/1.jpg", "dog/1.jpg").notices
    assert "Files that may hold annotations are not read (2, the first is a.csv)" in notices


@pytest.mark.parametrize("suffix", ["qoi", "ico", "j2k", "jpx", "JPG", "jfif"])
def test_every_documented_suffix_is_an_image(tmp_path, suffix):
    assert list(tree(tmp_path, f"1.{suffix}").good) == [f"1.{suffix}"]


def test_a_zips_names_in_another_encoding(tmp_path):
    path = write_zip(tmp_path / "pets.zip", {"XX/1.jpg": JPEG, "YY/1.jpg": JPEG})
    path.write_bytes(
        path.read_bytes().replace(b"XX/", "猫/".encode("gbk")).replace(b"YY/", "狗/".encode("gbk"))
    )
    assert "source.encoding" in listed("auto", path).notices
    found = listed("auto", path, encoding="gbk")
    assert ({name for _, name in found.places.values()}, found.notices) == ({"猫", "狗"}, "")
    assert found.read("猫/1.jpg") == JPEG


def test_text_in_another_encoding(tmp_path):
    write(tmp_path, {"1.jpg": JPEG, "1.txt": "café".encode("windows-1252")})
    assert "source.encoding" in listed("auto", tmp_path).bad["1.jpg"]
    assert listed("auto", tmp_path, encoding="windows-1252").fields["1.jpg"]["captions"] == ["café"]


_SPELLINGS = [
    ("train", "val", "test"),
    ("Train", "Valid", "Test"),
    ("training", "validation", "testing"),
    ("TRAIN", "VAL", "TEST"),
    ("train_set", "val_set", "test_set"),
    ("train2014", "val2014", "test2014"),
    ("train-images", "val-images", "test-images"),
]
_SHAPES = [
    "{split}/{name}",
    "{name}/{split}",
    "{split}/{name}/images",
    "{split}/images/{name}",
    "{name}",
    "{split}",
]
_CLUTTER = [".DS_Store", "Thumbs.db", "README.md", "LICENSE", "__MACOSX/._1.jpg", "._1.jpg", "desktop.ini"]


@pytest.mark.parametrize("seed", range(150))
def test_each_image_gets_its_true_split_and_class_or_is_named(tmp_path, seed):
    dice = random.Random(seed)
    above, shape = dice.choice(["", "", "pets/", "v1/pets/", "data/"]), dice.choice(_SHAPES)
    folders = dict(
        zip(("train", "valid", "test")[: dice.randint(2, 3)], dice.choice(_SPELLINGS), strict=False)
    )
    names = dice.sample(["cat", "Dog", "sea lion", "0", "猫", "steam_train", "n0123"], dice.randint(2, 4))
    truth = {
        f"{above}{shape.format(split=folder, name=name)}/{split[:2]}{at}{number}.{dice.choice(['jpg', 'JPEG'])}": (
            split if "split" in shape else None,
            name if "name" in shape else None,
        )
        for split, folder in folders.items()
        for at, name in enumerate(names)
        for number in range(dice.randint(1, 2))
    }
    files = dict.fromkeys(truth, JPEG)
    for path in dice.sample(sorted(truth), 3):
        files[f"{path.rpartition('/')[0]}/{dice.choice(_CLUTTER)}"] = "clutter"
    has_stray = dice.random() < 0.3 and "split" in shape
    files |= {f"{above}preview.jpg": JPEG} if has_stray else {}

    found = listed("auto", write_zip(tmp_path / "in.zip", files) if seed % 3 == 0 else write(tmp_path, files))
    # A zip's one top folder is no part of the ids.
    assert sorted(found.places.values(), key=str) == sorted(truth.values(), key=str)
    assert all(
        truth[next(path for path in truth if path.endswith(id))] == own for id, own in found.places.items()
    )
    assert ("preview.jpg" in found.notices) == has_stray
    assert not any(name in found.notices for name in _CLUTTER)
