"""DOTA, KITTI, CelebA, Open Images, and COCO's panoptic and image-level files."""

import json

import numpy as np
import pytest
from PIL import Image

from packline import UsageError
from tests.scenes.painting import encode
from tests.support.sources import JPEG, listed, write


def test_dota(tmp_path):
    text = "imagesource:GoogleEarth\ngsd:0.5\n2 0 4 2 2 4 0 2 small-vehicle 1\n0 0 1 0 1 1 0 1 ship\n"
    files = {"images/a.png": JPEG, "labelTxt/a.txt": text, "images/b.png": JPEG, "labelTxt/b.txt": ""}
    found = listed("auto", write(tmp_path, files))
    fields = found.fields["images/a.png"]
    assert found.objects("images/a.png") == [("small-vehicle", [0, 0, 4, 4]), ("ship", [0, 0, 1, 1])]
    assert (fields["rotated_boxes"][0], fields["difficult"], fields["gsd"]) == (
        [2, 0, 4, 2, 2, 4, 0, 2],
        [1, 0],
        "0.5",
    )
    assert found.objects("images/b.png") == []


def test_kitti_has_regions_that_are_no_class_and_a_test_split_with_no_labels(tmp_path):
    rows = "Car 0.5 1 -1.5 10 20 30 60 1 2 3 4 5 6 0.1\nDontCare -1 -1 -10 1 2 3 4 -1 -1 -1 -1000 -1000 -1000 -10\n"
    files = {
        f"{folder}/0.png": JPEG for folder in ("training/image_2", "training/image_3", "testing/image_2")
    }
    found = listed("auto", write(tmp_path, files | {"training/label_2/0.txt": rows}))
    fields = found.fields["training/image_2/0.png"]
    assert found.places == {
        "training/image_2/0.png": ("train", None),
        "testing/image_2/0.png": ("test", None),
    }
    assert (fields["classes"], fields["boxes"], fields["ignore_regions"]) == (
        ["Car"],
        [[10, 20, 20, 40]],
        [[1, 2, 2, 2]],
    )
    assert fields["attributes"][0]["location"] == [4, 5, 6]


CELEBA = {
    "Anno/list_attr_celeba.txt": "1\nSmiling Bald\n1.jpg  1 -1\n",
    "Anno/identity_CelebA.txt": "1.jpg 77\n",
    "Anno/list_bbox_celeba.txt": "1\nimage_id x_1 y_1 width height\n1.jpg 10 20 30 40\n",
    "Anno/list_landmarks_celeba.txt": "1\nlefteye_x lefteye_y\n1.jpg" + " 15 25" * 5,
    "Anno/list_landmarks_align_celeba.txt": "1\nlefteye_x lefteye_y\n1.jpg 1 1 5 1 3 3 2 5 4 5",
    "Eval/list_eval_partition.txt": "1.jpg 2\n",
}


@pytest.mark.parametrize(
    ("folder", "box", "eye"),
    [("img_celeba", [10, 20, 30, 40], [15, 25]), ("img_align_celeba", [1, 1, 4, 4], [1, 1])],
)
def test_celebas_landmarks_are_those_of_its_pictures(tmp_path, folder, box, eye):
    write(tmp_path, CELEBA | {f"Img/{folder}/1.jpg": JPEG})
    for source in (tmp_path, tmp_path / "Anno/list_attr_celeba.txt"):
        found = listed("auto", source)
        (item,) = found.good.values()
        assert (item.split, item.fields["tags"], item.fields["tag_labels"]) == ("test", ["Smiling"], [0])
        assert (item.fields["boxes"], item.fields["keypoints"][0][:2], item.fields["identity"]) == (
            [box],
            eye,
            77,
        )
        assert {"face": [1, 0, 2, 4, 3]} in [
            {name: own["flip"] for name, own in getattr(one, "skeletons", {}).items()}
            for one in found.findings
        ]


def test_celeba_stops_where_nothing_says_which_pictures_these_are(tmp_path):
    with pytest.raises(UsageError, match="img_align_celeba"):
        listed("auto", write(tmp_path, CELEBA | {"photos/1.jpg": JPEG}))


def test_open_images(tmp_path):
    files = {
        "validation/a.jpg": JPEG,
        "train/b.jpg": JPEG,
        "classes.csv": '/m/1,Cat\n/m/2,"Mouse"\n/m/3,Mouse\n/m/4,Unused',
        "boxes.csv": "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsGroupOf\n"
        "a,xclick,/m/1,1,0.1,0.5,0.2,0.3,1,1\nabsent,xclick,/m/4,1,0,1,0,1,0,0\nb,xclick,/m/1,1,0.1",
        "labels.csv": "My labels\nImage ID,source,Label Name,confidence\na,verification,/m/2,1\na,verification,/m/3,0",
    }
    found = listed("auto", write(tmp_path, files))
    fields = found.fields["validation/a.jpg"]
    assert found.objects("validation/a.jpg") == [("Cat", [0.1, 0.2, 0.4, 0.1])] and fields["crowd"] == [1]
    assert (fields["tags"], fields["absent_tags"]) == (["Mouse (/m/2)"], ["Mouse (/m/3)"])
    assert (
        found.places == {"validation/a.jpg": ("valid", None)}
        and "line 4 of boxes.csv" in found.bad["train/b.jpg"]
    )


def coco(*annotations):
    images = [{"id": number, "file_name": f"{number}.jpg"} for number in (1, 2)]
    categories = [{"id": 3, "name": "cat", "isthing": 1}, {"id": 9, "name": "sky", "isthing": 0}]
    return json.dumps({"images": images, "annotations": annotations, "categories": categories})


def test_panoptic_segments_are_objects_with_masks(tmp_path):
    colours = np.array([[[1, 1, 0], [0, 0, 0]], [[1, 1, 0], [0, 0, 2]]], np.uint8)
    segments = [
        {"id": 257, "category_id": 3, "bbox": [0, 0, 1, 2]},
        {"id": 2 << 16, "category_id": 9, "bbox": [1, 1, 1, 1]},
    ]
    files = {
        "val2017/1.jpg": JPEG,
        "val2017/2.jpg": JPEG,
        "annotations/instances_val2017.json": coco({"image_id": 1, "category_id": 3, "bbox": [0, 0, 1, 1]}),
        "annotations/panoptic_val2017/1.png": encode(Image.fromarray(colours), "PNG"),
        "annotations/panoptic_val2017.json": coco(
            *(
                {"image_id": number, "file_name": f"{number}.png", "segments_info": segments}
                for number in (1, 2)
            )
        ),
    }
    assert "source.panoptic" in listed("auto", write(tmp_path, files)).notices
    for found in (
        listed("auto", tmp_path, panoptic=True),
        listed("auto", tmp_path / "annotations/panoptic_val2017.json"),
    ):
        assert [mask["counts"] for mask in found.fields[1]["masks"]] == [[0, 2, 2], [3, 1]]
        assert (found.fields[1]["labels"], found.fields[1]["is_thing"]) == (
            [3, 9],
            [1, 0],
        ) and "2.png" in found.bad[2]


def test_cvats_masks_are_no_crowds(tmp_path):
    mask = {
        "image_id": 1,
        "category_id": 3,
        "bbox": [0, 0, 1, 1],
        "iscrowd": 1,
        "segmentation": {"size": [1, 1], "counts": [0, 1]},
    }
    files = {"1.jpg": JPEG, "2.jpg": JPEG, "all.json": coco(mask, mask | {"attributes": {"occluded": False}})}
    assert listed("auto", write(tmp_path, files)).fields[1]["crowd"] == [1, 0]


def test_cocos_labels_of_whole_images_are_tags(tmp_path):
    text = coco(*({"image_id": 1, "category_id": number} for number in (9, 3)))
    files = {"images/train/1.jpg": JPEG, "images/train/2.jpg": JPEG, "annotations/labels_train.json": text}
    fields = listed("auto", write(tmp_path, files)).fields
    assert (fields[1]["tags"], fields[1]["tag_labels"], fields[2]["tags"]) == (["cat", "sky"], [3, 9], [])
