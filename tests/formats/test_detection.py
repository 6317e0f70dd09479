"""The formats for detection and for pairs, each read by code that is not packline's."""

import io

import lmdb
import numpy as np
import pytest
import tensorflow as tf
import yaml
from PIL import Image
from pycocotools.coco import COCO

import packline
from tests.support.commands import succeeds
from tests.support.data import photo
from tests.support.scenes import BOX, HEIGHT, WIDTH, shape, write_coco
from tests.support.sources import write

pytestmark = pytest.mark.usefixtures("server")

OBJECTS = [("edge", [0, 0, 5, 5]), ("ell", BOX)]


def pack(source, output, form, *more):
    succeeds("pack", source, "-o", output, "--format", form, "--workers", 1, *more)
    return output


def assert_same(objects, expected):
    assert [name for name, _ in objects] == [name for name, _ in expected]
    assert np.allclose([box for _, box in objects], [box for _, box in expected], atol=0.01)


def test_coco_to_yolo_to_tf_detection_to_coco(tmp_path):
    source = write_coco(tmp_path / "in", {"train": [1, 2], "val": [3]}, crowd=0)

    yolo = pack(source, tmp_path / "yolo", "yolo", "--set", "source.masks=false")
    data = yaml.safe_load((yolo / "data.yaml").read_text())
    assert data == {"train": "images/train", "val": "images/val", "names": {0: "ell", 1: "edge"}}
    assert [path.name for path in (yolo / "images/val").iterdir()] == ["3.png"]
    rows = np.loadtxt(yolo / "labels/val/3.txt") * [1, WIDTH, HEIGHT, WIDTH, HEIGHT]
    assert_same([(data["names"][row[0]], [*(row[1:3] - row[3:] / 2), *row[3:]]) for row in rows], OBJECTS)

    # By its YAML, so that the text files are read and not the index.
    records = pack(yolo / "data.yaml", tmp_path / "tf", "tf-detection")
    lists = {f"image/object/bbox/{name}": tf.float32 for name in ("xmin", "ymin", "xmax", "ymax")}
    lists |= {"image/object/class/text": tf.string, "image/object/class/label": tf.int64}
    scalars = dict.fromkeys(("encoded", "format", "filename", "source_id"), tf.string)
    features = {name: tf.io.VarLenFeature(kind) for name, kind in lists.items()} | {
        f"image/{name}": tf.io.FixedLenFeature([], kind)
        for name, kind in (scalars | {"height": tf.int64, "width": tf.int64}).items()
    }
    (record,) = tf.data.TFRecordDataset(tf.io.gfile.glob(f"{records}/valid/*.tfr"))
    example = tf.io.parse_single_example(record, features)
    assert tf.io.decode_image(example["image/encoded"]).shape == (
        example["image/height"],
        example["image/width"],
        3,
    )
    *corners, names, labels = (example[name].values.numpy() for name in lists)
    boxes = [
        [x, y, right - x, bottom - y] for x, y, right, bottom in np.transpose(corners) * ([WIDTH, HEIGHT] * 2)
    ]
    assert_same(list(zip(map(bytes.decode, names), boxes, strict=True)), OBJECTS)
    assert list(labels) == [2, 1] and "id: 2\n  name: 'edge'" in (records / "label_map.pbtxt").read_text()

    (records / "manifest.json").unlink()
    back = pack(records, tmp_path / "coco", "coco")
    for split, count in (("train", 2), ("valid", 1)):
        coco = COCO(back / f"annotations/instances_{split}.json")
        assert len(coco.imgs) == count
        for id, image in coco.imgs.items():
            assert Image.open(back / split / image["file_name"]).size == (image["width"], image["height"])
            assert_same(
                [(coco.cats[one["category_id"]]["name"], one["bbox"]) for one in coco.imgToAnns[id]], OBJECTS
            )


def test_masks_reach_pycocotools_through_yolos_polygons(tmp_path):
    source = write_coco(tmp_path / "in", {"train": [1], "val": [2]})
    yolo = pack(source, tmp_path / "yolo", "yolo", "--set", "source.masks=true")
    coco = COCO(pack(yolo / "data.yaml", tmp_path / "coco", "coco") / "annotations/instances_train.json")
    assert np.array_equal(coco.annToMask(coco.anns[1]), shape())


@pytest.mark.parametrize("form", ["yolo", "coco", "tf-detection"])
def test_growing_decodes_only_what_is_new_and_says_what_is_lost(tmp_path, form):
    command = (
        "pack",
        tmp_path / "in",
        "-o",
        tmp_path / "out",
        "--format",
        form,
        "--size",
        60,
        "--workers",
        1,
    )
    write_coco(tmp_path / "in", {"train": [1, 3], "val": [4]})
    assert "captions" in " ".join(succeeds(*command)["warnings"])
    write_coco(tmp_path / "in", {"train": [1, 2, 3], "val": [4]}, box=[34, 10, 20, 20])
    assert succeeds(*command)["processed"] == 1
    assert [one["boxes"][1] for one in packline.open(tmp_path / "out")] == [[17, 5, 10, 10]] * 3


def test_pairs_into_basicsr_and_back(tmp_path):
    large = {name: Image.open(io.BytesIO(photo(seed))) for seed, name in enumerate(("a.1", "b"))}
    for name, image in large.items():
        for folder, own in (("gt", image), ("lq", image.reduce(2))):
            own.save(write(tmp_path / "in", {f"{folder}/{name}.png": b""}) / f"{folder}/{name}.png")
    store = pack(tmp_path / "in", tmp_path / "out", "basicsr") / "train"
    for folder, scale in (("image.lmdb", 1), ("lq.lmdb", 2)):
        expected = [image.reduce(scale) for image in large.values()]
        lines = (store / folder / "meta_info.txt").read_text().splitlines()
        assert lines == [
            f"{key}.png ({one.height},{one.width},3) 1"
            for key, one in zip(("a_1", "b"), expected, strict=True)
        ]
        with lmdb.open(str(store / folder), readonly=True, lock=False) as env, env.begin() as read:
            stored = [Image.open(io.BytesIO(read.get(line.split(".")[0].encode()))) for line in lines]
        assert [(one.format, one.tobytes()) for one in stored] == [("PNG", one.tobytes()) for one in expected]

    (tmp_path / "out/manifest.json").unlink()
    record = packline.open(pack(store, tmp_path / "again", "lmdb"))[1]
    assert np.array_equal(record["image"], large["b"]) and np.array_equal(record["lq"], large["b"].reduce(2))
