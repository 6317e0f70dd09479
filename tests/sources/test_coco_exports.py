"""COCO files as labelling tools write them."""

import json

import pytest

from packline.core.errors import PacklineError
from tests.support.sources import JPEG, listed, write


def document(*annotations, images=({"id": 1, "file_name": "a.jpg"},), **category):
    return json.dumps(
        {
            "images": [{"width": 100, "height": 100, **one} for one in images],
            "categories": [{"id": 3, "name": "cat", **category}],
            "annotations": [
                {"image_id": 1, "category_id": 3, "bbox": [1, 2, 3, 4], **one} for one in annotations
            ],
        }
    )


def test_a_file_in_each_splits_folder(tmp_path):
    for id, split in enumerate(("train", "valid", "test")):
        text = document({"image_id": id}, images=[{"id": id, "file_name": "a.jpg"}])
        write(tmp_path, {f"{split}/_annotations.coco.json": text, f"{split}/a.jpg": JPEG})
    found = listed("auto", tmp_path)
    assert {id: (item.split, found.objects(id)) for id, item in found.good.items()} == {
        id: (split, [("cat", [1, 2, 3, 4])]) for id, split in enumerate(("train", "valid", "test"))
    }
    assert listed("auto", tmp_path / "valid/_annotations.coco.json").good[1].split == "valid"


def test_a_rotated_box_becomes_the_one_around_it(tmp_path):
    text = document({"bbox": [30, 45, 40, 10], "attributes": {"rotation": 90}})
    found = listed(
        "auto", write(tmp_path, {"annotations/instances_default.json": text, "images/default/a.jpg": JPEG})
    )
    assert found.objects(1) == [("cat", [45, 30, 10, 40])]


def test_paths_into_the_tools_own_folders(tmp_path):
    text = document({}, images=[{"id": 1, "file_name": "../../label-studio/media/upload/3/a.jpg"}])
    assert listed("auto", write(tmp_path, {"result.json": text, "images/a.jpg": JPEG})).read(1) == JPEG


def test_an_id_as_text_keeps_its_boxes_to_itself(tmp_path):
    images = [{"id": 7, "file_name": "a.jpg"}, {"id": "7", "file_name": "b.jpg"}]
    text = document({"image_id": 7}, {"image_id": "7", "bbox": [9, 9, 9, 9]}, images=images)
    found = listed(
        "coco", write(tmp_path, {"a.json": text, "a.jpg": JPEG, "b.jpg": JPEG}) / "a.json", instances=True
    )
    first = next(one for one in found.findings if getattr(one, "location", None))
    assert first.fields["boxes"] == [[1, 2, 3, 4]]


def test_nan_and_long_ids(tmp_path):
    id = 2**64 + 1
    text = document({"image_id": id, "area": float("nan")}, images=[{"id": id, "file_name": "a.jpg"}])
    found = listed("auto", write(tmp_path, {"ann.json": text, "a.jpg": JPEG}))
    assert [found.objects(one) for one in found.good] == [[("cat", [1, 2, 3, 4])]]


def test_keypoints_and_their_sides(tmp_path):
    text = document({"keypoints": [1, 2, 2, 3, 4, 1, 0, 0, 0]}, keypoints=["left_eye", "nose", "right_eye"])
    found = listed(
        "auto", write(tmp_path, {"annotations/person_keypoints_val2017.json": text, "val2017/a.jpg": JPEG})
    )
    assert found.fields[1]["keypoints"] == [[1, 2, 2, 3, 4, 1, 0, 0, 0]]
    assert [one.skeletons["cat"]["flip"] for one in found.findings if getattr(one, "skeletons", None)] == [
        [2, 1, 0]
    ]


@pytest.mark.parametrize(
    ("value", "limit"),
    [("[" * 100_000 + "]" * 100_000, "100"), (f'"{"x" * (17 << 20)}"', "16,777,216 bytes")],
    ids=["deep", "long"],
)
def test_a_value_past_a_limit_is_refused(tmp_path, value, limit):
    write(tmp_path, {"a.json": f'{{"info": {value}, {document({})[1:]}', "a.jpg": JPEG})
    with pytest.raises(PacklineError, match=limit):
        listed("coco", tmp_path / "a.json")
