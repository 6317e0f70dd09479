"""Read an output's records as examples: with `packline.open`, and as its format's own readers do."""

import io
import json

import numpy as np
import yaml
from PIL import Image, ImageOps
from pycocotools import mask as coco_masks

import packline
from tests.scenes.checks import Example, Label
from tests.scenes.protobuf import decode_examples


def read_with_packline(output, split, transform=None):
    for record in packline.open(output, split, transform=transform):
        yield as_example(record)


def as_example(record):
    def entry(name, at):
        value = record[name][at] if name in record else None
        return value if value is not None and len(value) else None

    objects = [
        Label(
            record["classes"][at],
            record["labels"][at],
            list(box),
            *(entry(name, at) for name in ("polygons", "rotated_boxes", "masks", "keypoints")),
        )
        for at, box in enumerate(record.get("boxes", ()))
    ]
    return Example(
        str(record["id"]),
        record["image"],
        objects,
        record.get("class"),
        record.get("label"),
        record.get("mask"),
    )


def decode(file):
    return np.asarray(ImageOps.exif_transpose(Image.open(file)).convert("RGB"))


def read_yolo(output, split):
    data = yaml.safe_load((output / "data.yaml").read_text())
    for path in sorted((output / data["val" if split == "valid" else split]).iterdir()):
        image, objects = decode(path), []
        size = image.shape[1::-1]
        for row in (output / "labels" / path.parent.name / f"{path.stem}.txt").read_text().splitlines():
            number, *values = map(float, row.split())
            name = data["names"][int(number)]
            if len(values) == 4 or "kpt_shape" in data:
                x, y, width, height = np.multiply(values[:4], size * 2)
                points = np.reshape(values[4:], (-1, 3)) * (*size, 1)
                objects.append(
                    Label(name, number, [x - width / 2, y - height / 2, width, height], keypoints=points)
                )
            else:
                points = np.reshape(values, (-1, 2)) * size
                low, high = points.min(0).clip(0, size), points.max(0).clip(0, size)
                objects.append(Label(name, number, [*low, *(high - low)], [points]))
        yield Example(path.name, image, objects)


def read_coco(output, split):
    data = json.loads((output / f"annotations/instances_{split}.json").read_text())
    names = {one["id"]: one["name"] for one in data["categories"]}
    for image in data["images"]:
        objects = []
        for one in (one for one in data["annotations"] if one["image_id"] == image["id"]):
            objects.append(
                Label(
                    names[one["category_id"]], one["category_id"], one["bbox"], keypoints=one.get("keypoints")
                )
            )
            if isinstance(shape := one.get("segmentation"), dict):
                objects[-1].mask = coco_masks.decode(shape)
            else:
                objects[-1].polygons = shape
        yield Example(image["file_name"], decode(output / split / image["file_name"]), objects)


def read_tf_detection(output, split):
    for features in (
        one for path in sorted((output / split).glob("*.tfr")) for one in decode_examples(path.read_bytes())
    ):
        image = decode(io.BytesIO(features["image/encoded"][0]))
        own = {name.removeprefix("image/object/"): values for name, values in features.items()}
        edges = np.array([own[f"bbox/{name}"] for name in ("xmin", "ymin", "xmax", "ymax")]).T * (
            image.shape[1::-1] * 2
        )
        objects = [
            Label(name.decode(), number, [*box[:2], *(box[2:] - box[:2])])
            for name, number, box in zip(own["class/text"], own["class/label"], edges, strict=True)
        ]
        for label, mask in zip(objects, own.get("mask", ()), strict=False):
            label.mask = np.asarray(Image.open(io.BytesIO(mask)))
        for at, label in enumerate(objects if "keypoint/x" in own else ()):
            rows = np.array(
                [own[f"keypoint/{name}"][3 * at : 3 * at + 3] for name in ("x", "y", "visibility")]
            ).T
            label.keypoints = rows * (*image.shape[1::-1], 1)
        yield Example(features["image/source_id"][0].decode(), image, objects)


OWN_READERS = {"yolo": read_yolo, "coco": read_coco, "tf-detection": read_tf_detection}
