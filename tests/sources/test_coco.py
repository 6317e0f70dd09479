import json

import pytest

from packline.core.errors import DataError, UsageError
from packline.sources.detection import detect_kind
from tests.support.sources import JPEG, listed, write, write_zip


def annotations(images, captions=()):
    return json.dumps(
        {
            "annotations": [{"image_id": id, "caption": caption} for id, caption in captions],
            "images": [{"id": id, "file_name": f"{id}.jpg"} for id in images],
        }
    )


ANNOTATIONS = {
    "annotations/captions_train2017.json": annotations(
        [9, 2], [(9, "Zebra \n"), (9, "A 猫"), (9, "Zebra \n")]
    ),
    "annotations/captions_val2017.json": annotations([5], [(5, "Five")]),
    "annotations/instances_val2017.json": annotations([5]),
}
TRAIN = {f"train2017/{id}.jpg": JPEG + bytes([id]) for id in (2, 9, 77)}
VALID = {"val2017/5.jpg": JPEG}


@pytest.mark.parametrize("form", ["root", "zips", "one zip", "images folder", "annotations folder"])
def test_every_form_of_download_gives_the_same_items(tmp_path, form):
    path = tmp_path
    if form == "zips":
        for name, files in {
            "annotations_trainval2017": ANNOTATIONS,
            "train2017": TRAIN,
            "val2017": VALID,
        }.items():
            write_zip(tmp_path / f"{name}.zip", files)
    elif form == "one zip":
        files = {f"coco/{name}": data for name, data in (ANNOTATIONS | TRAIN | VALID).items()}
        path = write_zip(tmp_path / "coco.zip", files)
    else:
        write(tmp_path / "images" if form == "images folder" else tmp_path, TRAIN | VALID)
        path = write(tmp_path, ANNOTATIONS) / ("annotations" if form == "annotations folder" else "")
    found = listed(detect_kind(path), path)
    assert [(id, item.split, item.fields["captions"]) for id, item in found.good.items()] == [
        (9, "train", ["Zebra \n", "A 猫", "Zebra \n"]),
        (2, "train", []),
        (5, "valid", ["Five"]),
    ]
    assert (found.bad, found.ignored, found.read(9)) == ({}, 1, JPEG + b"\x09")


@pytest.mark.parametrize(
    ("file", "image", "split"),
    [
        ("annotations/instances_val2017.json", "val2017/5.jpg", "valid"),
        ("annotations/image_info_test-dev2017.json", "test2017/5.jpg", "test-dev"),
        ("export.json", "5.jpg", None),
        ("labels/export.json", "images/5.jpg", None),
    ],
)
def test_a_single_file_finds_its_images(tmp_path, file, image, split):
    write(tmp_path, {file: annotations([5]).encode("utf-16"), image: JPEG})
    found = listed(detect_kind(tmp_path / file), tmp_path / file)
    assert (found.good[5].split, found.fields, found.read(5)) == (split, {5: {"captions": []}}, JPEG)


def test_several_years_need_a_choice(tmp_path):
    older = {"annotations/captions_val2014.json": annotations([1]), "val2014/1.jpg": JPEG}
    write(tmp_path, ANNOTATIONS | VALID | older)
    with pytest.raises(UsageError, match=r"2014 and 2017.*source\.year"):
        listed("coco", tmp_path)
    with pytest.raises(UsageError, match="not 2015"):
        listed("coco", tmp_path, year=2015)
    assert list(listed("coco", tmp_path, year=2014).good) == [1]


def test_a_split_that_was_not_downloaded_is_left_out(tmp_path):
    with pytest.raises(UsageError, match=r"train2017\.zip"):
        listed("coco", write(tmp_path, ANNOTATIONS))
    found = listed("coco", write(tmp_path, VALID))
    assert (list(found.good), found.bad) == ([5], {})
    assert "train split is left out" in found.notices


def test_bad_entries_are_rejected_by_name(tmp_path):
    text = annotations([5, 6, None], [(5, None), (8, "Unlisted"), ("5", "Five")])
    found = listed("coco", write(tmp_path, VALID | {"annotations/captions_val2017.json": text}))
    assert found.fields == {5: {"captions": ["Five"]}}
    assert {id: problem.partition(":")[0] for id, problem in found.bad.items()} == {
        6: "missing",
        8: "missing",
        "captions_val2017.json:annotation 1": "malformed",
        "captions_val2017.json:image 3": "malformed",
    }


def test_a_cut_annotation_file_is_named(tmp_path):
    write(tmp_path, VALID | {"annotations/captions_val2017.json": annotations([5])[:-1]})
    with pytest.raises(DataError, match=r"^captions_val2017\.json is cut off[^\n]*$"):
        listed("coco", tmp_path)


def test_half_an_emoji_is_marked_and_every_other_escape_is_kept(tmp_path):
    captions = ["cut \ud83d", "\udc00 whole \U0001f600", "\\ud83d is text"]
    write(
        tmp_path,
        TRAIN | {"annotations/captions_train2017.json": annotations([9], [(9, one) for one in captions])},
    )
    (fields,) = listed("coco", tmp_path).fields.values()
    assert fields["captions"] == ["cut ?", "? whole \U0001f600", "\\ud83d is text"]
