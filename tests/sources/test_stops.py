"""A source that would give wrong records stops the pack, and says what to type. An ordinary one never stops."""

import io
import json
import random

import numpy as np
import pytest
from PIL import Image, ImageDraw

from packline import UsageError
from tests.scenes.painting import encode
from tests.support.data import photo
from tests.support.sources import JPEG, listed, write, write_zip

ROW = "0 0.5 0.5 0.2 0.2\n"
ALONE = "--set source.ignore_labels=true"


def stop_of(source, **settings):
    with pytest.raises(UsageError) as stopped:
        listed("auto", source, **settings)
    return str(stopped.value)


def label_map(dice, size, kind):
    mode, inks = {"numbers": ("L", [1, 2, 9]), "binary": ("L", [255]), "colours": ("RGB", ["red", "teal"])}[
        kind
    ]
    image = Image.new(mode, size)
    ImageDraw.Draw(image).ellipse([dice.randint(2, 9), 4, dice.randint(18, 28), 25], dice.choice(inks))
    return encode(image, "PNG")


def drawing(dice, size, mode):
    image = Image.new("RGB", size, "white")
    for _ in range(4):
        ImageDraw.Draw(image).line([dice.randint(3, 28) for _ in range(4)], dice.choice(["black", "navy"]), 2)
    return encode(image.convert(mode), "PNG")


def draw_names(dice, count):
    return [
        "".join(dice.sample("abcdefhkmnopquvwxyz", dice.randint(3, 7)))
        + dice.choice(["", " old one"]) * (not at)
        for at in dice.sample(range(count), count)
    ]


@pytest.mark.parametrize("seed", range(40))
def test_photos_beside_label_maps_are_read_under_any_names(tmp_path, seed):
    dice, files, pairs = random.Random(seed), {}, {}
    (photos, maps, top), kind = draw_names(dice, 3), dice.choice(["numbers", "binary", "colours"])
    pattern = dice.choice(
        [
            "{kind}",
            top + "/{kind}",
            "{kind}/{split}",
            "{split}/{kind}",
            "{split}_{kind}",
            "{kind}/{split}/{city}",
            "{kind}/{video}",
            "{video}/{kind}",
        ]
    )
    ending, suffix, varies = (
        dice.choice(["jpg", "png"]),
        dice.choice(["", "", "_L", "_mask"]),
        dice.random() < 0.5,
    )
    for number in range(12):
        split = "val" if "split" in pattern and number % 3 == 0 else "train"
        folders = [
            pattern.format(kind=one, split=split, city=f"{split}town{number % 2}", video=f"v{number % 3}")
            for one in (photos, maps)
        ]
        name, size = (
            f"{number // 3 if split == 'val' or 'video' in pattern else number:03}",
            (48 + number * varies, 36),
        )
        files[image := f"{folders[0]}/{name}.{ending}"] = photo(
            number, size, "PNG" if ending == "png" else "JPEG"
        )
        files[mask := f"{folders[1]}/{name}{suffix}.png"] = label_map(dice, size, kind)
        pairs[image] = mask, split.replace("val", "valid")
    source = (
        write_zip(tmp_path / "in.zip", files)
        if seed % 4 == 0 and top not in pattern
        else write(tmp_path, files)
    )
    found = listed("auto", source)
    items = [one for one in found.findings if hasattr(one, "location")]
    assert {one.location["image"]: (one.location["mask"], one.split or "train") for one in items} == pairs


@pytest.mark.parametrize("seed", range(30))
def test_class_folders_of_photos_drawings_and_scans_never_stop(tmp_path, seed):
    dice, files = random.Random(seed), {}
    names = dice.choice(
        [draw_names(dice, dice.randint(2, 4)), ["photos", "drawings", "scans"], ["mask", "no_mask"]]
    )
    for name in names:
        kind = dice.choice(["JPEG", "PNG", "1", "L", "P", "RGB"])
        for number in range(6):
            is_photo = kind in ("JPEG", "PNG")
            data = photo(dice.getrandbits(20), (48, 36), kind) if is_photo else drawing(dice, (48, 36), kind)
            files[f"{name}/{number}.{'jpg' if kind == 'JPEG' else 'png'}"] = data
    found = listed("auto", write(tmp_path, files))
    assert {id: name for id, (_, name) in found.places.items()} == {
        path: path.split("/")[0] for path in files
    }


def test_mvtec_keeps_its_classes_and_the_photos_that_have_no_label_map(tmp_path):
    mask = encode(Image.fromarray(np.eye(8, dtype=np.uint8)), "PNG")
    files = {f"{folder}/000.png": JPEG for folder in ("train/good", "test/good", "test/crack", "test/hole")}
    source = write(
        tmp_path, files | {f"ground_truth/{name}/000_mask.png": mask for name in ("crack", "hole")}
    )
    found = listed("auto", source)
    items = [one for one in found.findings if hasattr(one, "location")]
    assert [
        (one.split, one.fields["class"], isinstance(one.location, dict), one.problem) for one in items
    ] == [
        ("test", "crack", True, None),
        ("test", "good", False, None),
        ("test", "hole", True, None),
        ("train", "good", False, None),
    ]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"Img/img_celeba/000001.jpg": JPEG, "a.txt": "000001.jpg 7\n", "b.txt": "000001.jpg 8\n"}, "a.txt"),
        (
            {"a.jpg": JPEG, "all.json": '[{"image": "a.jpg", "annotations": [{"coordinates": {"x": 3}}]}]'},
            "coordinates",
        ),
        ({"a.jpg": JPEG, "faces.csv": "file_name,nose_x,nose_y\na.jpg,1,2"}, "nose_x"),
        (
            {"a/b/c/d/e/a.jpg": JPEG, "a/b/c/d/e/a.json": '{"shapes": [], "imagePath": "a.jpg"}'},
            "source.kind=labelme",
        ),
        ({"image_2/7.png": JPEG, "label_2/7.txt": "Car 0.0 0 -1.5 599 156 629 189\n"}, "7.txt"),
        ({"a.jpg": JPEG, "a.json": '{"objects": [{"label": "cat"}]}'}, "a.json"),
        ({"image_2/a.jpg": JPEG, "image_3/a.jpg": JPEG}, "image_2"),
        ({"x/y/a.jpg": JPEG, "x/y/a.txt": ROW, "x/z/b.jpg": JPEG}, "source.kind=yolo"),
        (
            {"metadata.jsonl": '{"file_name": "a.jpg", "boxes": [[1, 2, 3, 4]]}', "a.jpg": JPEG},
            "source.box_format",
        ),
        ({"metadata.csv": "file_name,x,y,w,h\na.jpg,1,2,3,4", "a.jpg": JPEG}, "source.box_format"),
    ],
)
def test_labels_that_nothing_reads_stop_the_pack_unless_they_are_waived(tmp_path, files, named):
    message = stop_of(write(tmp_path, files))
    assert named in message and ALONE in message
    found = listed("auto", tmp_path, ignore_labels=True)
    assert len(found.good) == sum(data == JPEG for data in files.values())
    assert not {"image_2", "img_celeba"} & {name for _, name in found.places.values()}
    assert listed("auto", tmp_path, version=2).good  # an earlier release's output goes on being packed


@pytest.mark.parametrize(
    "other",
    [
        {"a.jpg.json": '{"title": "a.jpg", "photoTakenTime": {}}'},
        {"credits.csv": "file,author\na.jpg,someone\n"},
        {"list.txt": "a.jpg\n"},
        {"a.txt": "1 2 3 4 is painted on the wall"},
    ],
)
def test_files_that_label_nothing_do_not_stop_it(tmp_path, other):
    assert list(listed("auto", write(tmp_path, {"a.jpg": JPEG} | other)).good) == ["a.jpg"]


def test_other_sources_that_would_be_misread(tmp_path):
    xml = "<annotation><object><name>a</name><polygon><pt><x>1</x></pt></polygon></object></annotation>"
    assert "LabelMe" in stop_of(write(tmp_path / "xml", {"Images/a.png": JPEG, "Annotations/a.xml": xml}))
    table = {"metadata.csv": "file_name\nftp://127.0.0.1:1/a.jpg\n", "old/a.jpg": JPEG}
    assert "has a URL" in stop_of(write(tmp_path / "urls", table))
    write(tmp_path, {"elsewhere/images/b.jpg": JPEG})
    files = {
        "images/a.jpg": JPEG,
        "labels/a.txt": ROW,
        "data.yaml": "train: images\nval: ../elsewhere/images\nnames: [a]",
    }
    assert "lies outside" in stop_of(write(tmp_path / "yolo", files))
    assert listed("auto", write(tmp_path / "moved/yolo", files)).places == {"images/a.jpg": ("train", None)}


def test_a_pose_row_is_no_polygon_and_a_box_before_a_polygon_is_left_out(tmp_path):
    rows = {
        "box": "0 0.7 0.65 0.2 0.3 0.6 0.5 0.8 0.6 0.7 0.8",
        "pose": "0 0.5 0.5 0.2 0.2 0.45 0.45 2 0.55 0.55 2",
        "long": "0 "
        + " ".join(
            f"{0.5 + 0.2 * np.cos(at):.6f} {0.5 + 0.2 * np.sin(at):.6f}" for at in np.arange(0, 6.2, 0.02)
        ),
    }
    files = {f"labels/{name}.txt": row for name, row in rows.items()} | {
        f"images/{name}.jpg": JPEG for name in rows
    }
    found = listed("auto", write(tmp_path, files))
    assert found.fields["images/box.jpg"]["polygons"] == [[[0.6, 0.5, 0.8, 0.6, 0.7, 0.8]]]
    assert found.objects("images/box.jpg") == [("0", [0.6, 0.5, 0.2, 0.3])]
    assert (
        len(found.fields["images/long.jpg"]["polygons"][0][0]) == 620
        and "no polygon" in found.bad["images/pose.jpg"]
    )


def test_yolo_names_as_people_save_them(tmp_path):
    files = {
        "Classes.txt": "cat\n\ndog\n",
        "images/café 1.jpg": JPEG,
        "labels/caf%C3%A9%201.txt": "1" + ROW[1:],
    }
    assert listed("auto", write(tmp_path / "a", files)).objects("images/café 1.jpg")[0][0] == "dog"
    files = {
        f"{split}/{name}": data
        for split in ("train", "val")
        for name, data in (("images/a.jpg", JPEG), ("labels/a.txt", ROW))
    }
    files["data.yaml"] = "train: ../train/images\nvalid: ../valid/images\nnames: [a]"
    assert listed("auto", write(tmp_path / "b", files)).places["val/images/a.jpg"] == ("valid", None)


def write_parquet(root, names, rows, features=None):
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = pa.Table.from_pylist([{"image": {"bytes": JPEG, "path": None}} | row for row in rows])
    metadata = {"huggingface": json.dumps({"info": {"features": features or {}}})}
    pq.write_table(table.replace_schema_metadata(metadata), out := io.BytesIO())
    return write(root, dict.fromkeys(names, out.getvalue()))


def test_parquet_splits_stay_apart_and_two_configurations_stop(tmp_path):
    splits = ["extra", "test", "test_ood", "train", "train_extra"]
    source = write_parquet(tmp_path / "a", [f"{name}-00000-of-00001.parquet" for name in splits], [{}])
    assert sorted(split for split, _ in listed("auto", source).places.values()) == splits
    source = write_parquet(
        tmp_path / "b", [f"{name}/train-00000-of-00001.parquet" for name in ("en", "fr")], [{}]
    )
    assert "configurations of a dataset (en, fr)" in stop_of(source)


def test_parquet_classes_are_those_of_the_file(tmp_path):
    names = {"_type": "ClassLabel", "names": ["bird", "cat", "dog"]}
    rows = [{"label": 0.5, "kind": 2, "objects": {"bbox": [1, 2, 3, 4], "category": 0}}]
    source = write_parquet(tmp_path, ["a.parquet"], rows, {"kind": names, "objects": {"category": names}})
    found = listed("auto", source, box_format="xywh", classes=("dog", "cat", "bird"))
    (fields,) = found.fields.values()
    assert (fields["label"], fields["kind"], fields["classes"]) == (0.5, 2, ["bird"])
    assert {0: "bird", 1: "cat", 2: "dog"} in [getattr(one, "classes", None) for one in found.findings]


def test_splits_as_their_tools_mean_them(tmp_path):
    coco = {"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [], "categories": []}
    files = {"annotations/instances_default.json": json.dumps(coco), "images/default/a.jpg": JPEG}
    assert listed("auto", write(tmp_path / "cvat", files)).places == {1: (None, None)}
    files = {"JPEGImages/a.jpg": JPEG, "SegmentationClass/a.png": JPEG}
    source = write(
        tmp_path / "voc", files | {"ImageSets/Main/train.txt": "a", "ImageSets/Segmentation/val.txt": "a"}
    )
    assert listed("auto", source).places == {"JPEGImages/a.jpg": ("valid", None)}
    assert listed("auto", source, label_maps=False).places == {"JPEGImages/a.jpg": ("train", None)}
