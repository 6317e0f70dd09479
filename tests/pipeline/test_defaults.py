"""With no option set, the result is right, or the pack stops and says what to type."""

import io
import json
import re
import shlex
import shutil

import numpy as np
import pytest
import yaml
from PIL import ExifTags, Image

import packline
from tests.scenes.painting import encode
from tests.support.commands import cli, refused, succeeds
from tests.support.data import lmdb_entries, photo, write_photos
from tests.support.pictures import swapped_profile
from tests.support.sources import write

pytestmark = pytest.mark.usefixtures("server")
ROW = "0 0.5 0.5 0.2 0.2\n"


def picture(seed=0):
    return Image.open(io.BytesIO(photo(seed, (96, 48))))


def exif_of(orientation=1, *, place=False):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    if place:
        exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET"
    return exif


def write_coco(root, annotations, image=None, name="annotations/instances_train2017.json"):
    listed = [
        {"id": at, "image_id": 1, "category_id": 1, "iscrowd": 0} | one for at, one in enumerate(annotations)
    ]
    images = [{"id": 1, "file_name": "a.jpg", "width": 96, "height": 48}]
    text = json.dumps({"images": images, "categories": [{"id": 1, "name": "cat"}], "annotations": listed})
    return write(root, {name: text, "train2017/a.jpg": image or photo(0, (96, 48))})


def as_advised(message):
    return [word for option in re.findall(r"--set '.*?'", message) for word in shlex.split(option)]


def test_a_repack_makes_again_only_the_records_with_metadata_or_a_profile(tmp_path):
    files = {
        "gps.jpg": encode(picture(0), "JPEG", exif=exif_of(place=True), comment="SECRET") + b"SECRET",
        "plain.jpg": encode(picture(1), "JPEG"),
        "profile.png": encode(picture(2), "PNG", icc_profile=swapped_profile()),
    }
    command = ("pack", write(tmp_path / "in", files), "-o", out := tmp_path / "out")
    succeeds(*command, "--set", "image.metadata=keep", "--set", "image.icc=ignore")
    assert files["gps.jpg"] in lmdb_entries(out / "train").values()
    before = [record["image"] for record in packline.open(out)]
    assert [succeeds(*command)["processed"] for _ in range(2)] == [2, 0]
    values = lmdb_entries(out / "train").values()
    assert not any(b"SECRET" in value for value in values) and files["plain.jpg"] in values
    after = [record["image"] for record in packline.open(out)]
    assert [np.array_equal(*pair) for pair in zip(before, after, strict=True)] == [True, True, False]


def test_a_tiff_of_several_pages_is_rejected_unless_one_is_chosen(tmp_path):
    pages = encode(picture(0), "TIFF", save_all=True, append_images=[picture(1)])
    command = ("pack", write(tmp_path / "in", {"a.tif": pages, "b.jpg": photo(5)}), "-o")
    assert "image.page" in succeeds(*command, tmp_path / "a")["rejected"][0]["detail"]
    succeeds(*command, tmp_path / "b", "--set", "image.page=1")
    assert np.array_equal(packline.open(tmp_path / "b")[0]["image"], picture(1))


def test_objects_are_padded_and_a_crop_that_was_asked_for_counts_them_and_is_kept(tmp_path):
    command = (
        "pack",
        "photos",
        "--source",
        write_coco(tmp_path / "in", [{"bbox": [0, 0, 9, 9]}, {"bbox": [40, 9, 9, 9]}]),
    )
    report = succeeds(*command, "--valid", 0, "-o", tmp_path / "a")
    assert (report["resize"]["mode"], report["objects"], report["objects_dropped"]) == ("pad", 2, 0)
    outcome = cli(*command, "--valid", 0, "-o", tmp_path / "b", "--resize", "cover")
    assert outcome.report["objects_dropped"] == 1 and "Left out 1 object" in outcome.said
    assert succeeds(*command, "--valid", 0, "-o", tmp_path / "b")["resize"]["mode"] == "cover"


def test_a_coco_root_gives_captions_boxes_and_outlines(tmp_path):
    source = write_coco(tmp_path / "in", [{"bbox": [1, 1, 8, 8], "segmentation": [[1, 1, 9, 1, 9, 9]]}])
    write_coco(source, [{"caption": "A cat."}], name="annotations/captions_train2017.json")
    succeeds("pack", source, "-o", tmp_path / "out")
    record = packline.open(tmp_path / "out")[0]
    assert (record["captions"], record["classes"], record["polygons"]) == (
        ["A cat."],
        ["cat"],
        [[[1, 1, 9, 1, 9, 9]]],
    )


def test_an_unknown_way_up_stops_and_the_setting_wins(tmp_path):
    source = write_coco(
        tmp_path / "in", [{"bbox": [4, 6, 12, 20]}], encode(picture(), "JPEG", exif=exif_of(3))
    )
    assert "--set source.upright_boxes=true" in refused("pack", source, "-o", tmp_path / "out")
    for setting, box in (("true", [4, 6, 12, 20]), ("false", [80, 22, 12, 20])):
        succeeds("pack", source, "-o", tmp_path / setting, "--set", f"source.upright_boxes={setting}")
        assert np.allclose(packline.open(tmp_path / setting)[0]["boxes"], [box])


def test_keypoints_are_flipped_only_where_their_sides_are_known(tmp_path):
    files = {"images/a.jpg": photo(0, (100, 100)), "labels/a.txt": "0 0.5 0.5 0.8 0.8 0.2 0.3 2 0.6 0.7 2"}
    source = write(tmp_path / "in", files | {"data.yaml": "train: images\nnames: [a]\nkpt_shape: [2, 3]"})
    command = ("pack", source, "-o", tmp_path / "out", "--set", "augment=[HorizontalFlip: {p: 1}]")
    assert "source.flip_idx" in refused(*command)
    for order, points in (([0, 1], [80, 30, 2, 40, 70, 2]), ([1, 0], [40, 70, 2, 80, 30, 2])):
        succeeds(*command, "--set", f"source.flip_idx={order}")
        assert np.allclose(np.ravel(packline.open(tmp_path / "out")[0]["keypoints"]), points)


def test_merged_sources_keep_their_own_names_and_sides(tmp_path):
    def pose_set(name, flip, names):
        files = {
            "images/a.jpg": photo(len(name), (100, 100)),
            "labels/a.txt": "0 0.5 0.5 0.8 0.8 0.2 0.3 2 0.6 0.7 2",
        }
        text = f"train: images\n{names}\nkpt_shape: [2, 3]\nflip_idx: {flip}"
        return str(write(tmp_path / name, files | {"data.yaml": text}))

    named, unnamed = pose_set("a", [1, 0], "names: [raccoon]"), pose_set("bb", [0, 1], "nc: 1")
    with pytest.raises(packline.UsageError, match="name one source's numbers"):
        packline.pack(
            {"source": {"path": [named, unnamed], "classes": ["raccoon", "rod"]}}, output=tmp_path / "out"
        )
    packline.pack(
        {"source": {"path": [named, {"path": unnamed, "classes": ["rod"]}]}}, output=tmp_path / "out"
    )
    records = packline.open(tmp_path / "out", transform=[{"HorizontalFlip": {"p": 1}}])
    assert [(one["classes"], round(np.ravel(one["keypoints"])[0])) for one in records] == [
        (["raccoon"], 40),
        (["rod"], 80),
    ]


def test_padding_differs_from_a_mask_of_255_and_colours_become_labels(tmp_path):
    mask = np.zeros((48, 96), np.uint8)
    mask[10:30, 10:30] = 255
    files = {"images/a.jpg": photo(0, (96, 48)), "masks/a.png": encode(Image.fromarray(mask), "PNG")}
    for _ in range(2):
        succeeds("pack", write(tmp_path / "in", files), "-o", tmp_path / "out", "--size", 96)
        assert packline.open(tmp_path / "out")[0]["mask"][[0, 24, 40], 20].tolist() == [127, 0, 255]
    assert "mask" in succeeds("inspect", tmp_path / "out")["splits"]["train"]["fields"]

    files["masks/a.png"] = encode(Image.fromarray(np.dstack([mask * 0, mask, mask * 0])), "PNG")
    source = write(
        tmp_path / "colours",
        files | {"labelmap.txt": "# label:color\nsky:0,0,0::\nrock:9,9,0::\nleaf:0,255,0::"},
    )
    succeeds("pack", source, "-o", tmp_path / "b")
    assert np.array_equal(packline.open(tmp_path / "b")[0]["mask"], mask // 255 * 2)


def test_train_shards_are_shuffled_and_a_split_that_lacks_a_class_is_named(tmp_path):
    for at, name in enumerate(("train/a", "train/b", "valid/a")):
        write_photos(tmp_path / "in" / name, range(10 * at, 10 * at + 10))
    report = succeeds("pack", tmp_path / "in", "-o", tmp_path / "out", "--format", "webdataset")
    labels = [record["label"] for record in packline.open(tmp_path / "out")]
    assert labels != sorted(labels) and report["warnings"] == [
        "valid has no record of 1 of the classes, such as b."
    ]
    outcome = cli(
        "pack", tmp_path / "in", "-o", tmp_path / "out", "--format", "webdataset", "--set", "filter.classes=b"
    )
    assert "The valid split is empty" in outcome.said and "20 excluded (" in outcome.said


def test_steps_may_edit_labels_and_name_classes_but_not_crop(tmp_path, monkeypatch):
    code = """
def edit(record):
    if record["id"].endswith("a.jpg"):
        return record | {"classes": ["owl"]}
    if record["id"].endswith("b.jpg"):
        return record | {"labels": [1]}
    return record | {"image": record["image"][:20]} if record["id"].endswith("c.jpg") else record
"""
    files = {f"images/{name}.jpg": photo(at) for at, name in enumerate("abcd")} | {
        f"labels/{name}.txt": ROW for name in "abcd"
    }
    write(tmp_path, {"edits.py": code})
    monkeypatch.chdir(tmp_path)
    source = write(tmp_path / "in", files | {"classes.txt": "cat\ndog"})
    command = (
        "pack",
        source,
        "-o",
        out := tmp_path / "out",
        "--format",
        "yolo",
        "--set",
        "steps=[edits:edit]",
    )
    for decoded in (3, 0):
        report = succeeds(*command)
        assert (report["processed"], report["rejected"][0]["source"]) == (decoded, "images/c.jpg")
        assert [(list(one["labels"]), one["classes"]) for one in packline.open(out)] == [
            ([2], ["owl"]),
            ([1], ["dog"]),
            ([0], ["cat"]),
        ]
        assert yaml.safe_load((out / "data.yaml").read_text())["names"] == {0: "cat", 1: "dog", 2: "owl"}
        assert (out / "labels/train/a.txt").read_text().startswith("2 ")


def test_yolo_keeps_repeated_names_and_has_no_row_for_a_crowd_or_a_background(tmp_path):
    def convert(source):
        report = succeeds("pack", source, "-o", out := source.with_suffix(".out"), "--format", "yolo")
        assert not any("no place" in warning for warning in report["warnings"])
        rows = min((out / "labels/train").iterdir()).read_text().splitlines()
        return [row[0] for row in rows], list(
            yaml.safe_load((out / "data.yaml").read_text())["names"].values()
        )

    files = {
        "images/a.jpg": photo(0),
        "labels/a.txt": f"3{ROW[1:]}2{ROW[1:]}",
        "data.yaml": "train: images\nnames: [N/A, cat, N/A, dog]",
    }
    assert convert(write(tmp_path / "yolo", files)) == (["3", "2"], ["N/A", "cat", "N/A", "dog"])
    assert convert(
        write_coco(tmp_path / "coco", [{"bbox": [1, 1, 9, 9], "iscrowd": at} for at in (0, 1)])
    ) == (["0"], ["cat"])
    box = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox>"
    objects = "".join(f"<object><name>cat</name><difficult>{at}</difficult>{box}</object>" for at in (0, 1))
    files = {"JPEGImages/a.jpg": photo(0), "Annotations/a.xml": f"<annotation>{objects}</annotation>"}
    files["SegmentationClass/a.png"] = encode(Image.new("L", (48, 36)), "PNG")
    assert convert(write(tmp_path / "voc", files)) == (["0"], ["cat"])


def test_coco_keeps_an_area_in_scale(tmp_path):
    source = write_coco(tmp_path / "in", [{"bbox": [0, 0, 20, 20], "area": 100}])
    report = succeeds("pack", source, "-o", tmp_path / "out", "--format", "coco", "--size", 48)
    (one,) = json.loads((tmp_path / "out/annotations/instances_train.json").read_text())["annotations"]
    assert (one["bbox"], one["area"], report["warnings"]) == ([0, 0, 10, 10], 25, [])


@pytest.mark.parametrize(
    ("form", "folder"),
    [("yolo", "images/train"), ("coco", "train"), ("imagefolder", "train"), ("parquet", "data")],
)
def test_outputs_have_no_links_and_a_repack_deletes_no_file_of_the_users(tmp_path, form, folder):
    files = {f"images/{at}.jpg": photo(at) for at in range(3)} | {f"labels/{at}.txt": ROW for at in range(3)}
    command = ("pack", write(tmp_path / "in", files), "-o", out := tmp_path / "out", "--format", form)
    succeeds(*command)
    assert not any(path.is_symlink() for path in out.rglob("*"))
    shutil.unpack_archive(shutil.make_archive(tmp_path / "copy", "zip", out), tmp_path / "copy")
    succeeds("verify", tmp_path / "copy")
    write(out / folder, {"mine.jpg": photo(9)})
    (tmp_path / "in/images/2.jpg").unlink()
    assert "was moved to" in " ".join(succeeds(*command)["warnings"])
    assert [path.read_bytes() for path in out.rglob("mine.jpg")] == [photo(9)] and not list(
        out.rglob("2.jpg")
    )
    succeeds("verify", out)


@pytest.mark.parametrize("form", ["parquet", "imagefolder"])
def test_hugging_face_gets_the_new_rows_as_they_were_written(tmp_path, hugging_face, form):
    source, out = write_photos(tmp_path / "in", 4), tmp_path / "out"
    for day in ("2024-01-02", "plain", "2025-03-04T05:06:07"):
        rows = "".join(f"{at:04}.jpg,{day},{'valid' if at else 'train'}\n" for at in range(4))
        write(source, {"metadata.csv": f"file_name,day,split\n{rows}"})
        succeeds("pack", source, "-o", out, "--format", form, "--set", "augment=[HorizontalFlip]")
        assert list(hugging_face.load_dataset(str(out))["validation"]["day"]) == [day] * 3
    write(source, {"metadata.csv": "file_name,split\n0000.jpg,all\n"})
    assert "split named all" in refused("pack", source, "-o", tmp_path / "all", "--format", form)
