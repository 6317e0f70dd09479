"""Save painted scenes in each layout, as its own tools would. Nothing here comes from packline."""

import csv
import io
import json
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from PIL import Image

from tests.scenes.painting import encode
from tests.scenes.protobuf import encode_example

WORDS = (
    "alpha",
    "scans",
    "day1",
    "Set B",
    "raw",
    "out",
    "koira",
    "v2",
    "frames2",
    "bilder",
    "truth",
    "ann_dir",
)
KEYPOINTS = ("head", "left", "right")


@dataclass
class Dataset:
    """The files of a source, and what they say."""

    labels: set[str]
    files: dict[str, bytes | str] = field(default_factory=dict)
    settings: dict[str, object] = field(default_factory=dict)
    map_values: list[int] | None = None
    names: list[str] | None = None  # where the layout has its own classes


def spell_splits(dice):
    return dice.choice(
        [
            {"train": "train", "valid": "val"},
            {"train": "train", "valid": "valid"},
            {"train": "Training", "valid": "Validation"},
        ]
    )


def flat(points, size=(1, 1)):
    return (np.reshape(points, (-1, 2)) / size).round(6).ravel().tolist()


def as_drawn(scenes, dice, dataset):
    """For tools that may show a photo either way up: the user says which. Pairs each file with its annotations."""
    is_upright = dataset.settings["source.upright_boxes"] = dice.random() < 0.5
    return [(scene, scene if is_upright else scene.as_stored()) for scene in scenes]


def points_of(figure, size=(1, 1)):
    points = (figure.keypoints[name] for name in KEYPOINTS)
    return [value for point in points for value in ((0, 0, 0) if point is None else (*flat(point, size), 2))]


def class_folders(scenes, names, dice):
    splits, inner = spell_splits(dice), dice.choice(["", "images/"])
    files = {
        f"{splits[one.split]}/{inner}{names[one.figures[0].category]}/{one.index}{one.suffix}": one.file()
        for one in scenes
    }
    return Dataset({"class"}, files)


def class_table(scenes, names, dice):
    dataset, splits, rows = Dataset({"class"}), spell_splits(dice), [("file_name", "label")]
    for scene in scenes:
        dataset.files[path := f"{splits[scene.split]}/{scene.index}{scene.suffix}"] = scene.file()
        rows.append((path, names[scene.figures[0].category]))
    dataset.files["metadata.csv"] = as_csv(rows)
    return dataset


def as_csv(rows):
    csv.writer(out := io.StringIO()).writerows(rows)
    return out.getvalue()


def encode_runs(mask):
    values = np.concatenate([[False], mask.ravel("F")])
    edges = [0, *np.flatnonzero(values[1:] != values[:-1]).tolist(), mask.size]
    return {"size": list(mask.shape), "counts": np.diff(edges).tolist()}


def coco(scenes, names, dice):
    has_points, ids = dice.random() < 0.5, dice.sample(range(1, 90), len(names))
    dataset = Dataset({"boxes", "outlines"} | ({"keypoints"} if has_points else set()))
    skeleton = (
        {"keypoints": ["head", *dice.choice([("left_hand", "right_hand"), ("lhand", "rhand")])]}
        if has_points
        else {}
    )
    is_export, pairs = dice.random() < 0.5, as_drawn(scenes, dice, dataset)
    for split, short in (("train", "train"), ("valid", "val")):
        folder, images, annotations = split if is_export else f"{short}2017", [], []
        for scene, drawn in (pair for pair in pairs if pair[0].split == split):
            dataset.files[f"{folder}/{scene.index}{scene.suffix}"] = scene.file()
            size = dict(zip(("width", "height"), drawn.size, strict=True))
            images.append({"id": scene.number, "file_name": f"{scene.index}{scene.suffix}", **size})
            for one in drawn.figures:
                shape = (
                    encode_runs(one.mask(drawn.size))
                    if dice.random() < 0.2
                    else list(map(flat, one.outlines))
                )
                place = {"id": len(annotations), "image_id": scene.number, "category_id": ids[one.category]}
                points = {"keypoints": points_of(one)} if has_points else {}
                annotations.append(place | {"bbox": one.box, "segmentation": shape, "iscrowd": 0} | points)
        categories = [
            {"id": number, "name": name, **skeleton} for number, name in zip(ids, names, strict=True)
        ]
        name = f"{folder}/_annotations.coco.json" if is_export else f"annotations/instances_{folder}.json"
        dataset.files[name] = json.dumps(
            {"images": images, "categories": categories, "annotations": annotations}
        )
    return dataset


def voc(scenes, names, dice):
    dataset, lists = Dataset({"boxes"}), {"train": [], "valid": []}
    for scene, drawn in as_drawn(scenes, dice, dataset):
        lists[scene.split].append(stem := f"{scene.number:06}")
        dataset.files[f"JPEGImages/{stem}{scene.suffix}"] = scene.file()
        objects = "".join(
            f"<object><name>{names[one.category]}</name><bndbox><xmin>{left + 1}</xmin><ymin>{top + 1}</ymin>"
            f"<xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for one in drawn.figures
            for left, top, right, bottom in [one.edges]
        )
        size = "<size><width>{}</width><height>{}</height></size>".format(*drawn.size)
        dataset.files[f"Annotations/{stem}.xml"] = f"<annotation>{size}{objects}</annotation>"
    for split, name in (("train", "train"), ("valid", "val")):
        dataset.files[f"ImageSets/Main/{name}.txt"] = "\n".join(lists[split])
    return dataset


def yolo_row(figure, size, task):
    x, y, width, height = figure.box
    box = flat([x + width / 2, y + height / 2, width, height], size)
    return {
        "boxes": box,
        "outlines": flat(figure.outline, size),
        "corners": flat(figure.corners, size),
        "keypoints": box + points_of(figure, size),
    }[task]


def yolo(scenes, names, dice, task=None):
    task, splits = task or dice.choice(["boxes", "outlines", "corners", "keypoints"]), spell_splits(dice)
    dataset, pattern = Dataset({"boxes", task}), dice.choice(["{kind}/{split}", "{split}/{kind}"])
    for scene in scenes:
        images, labels = (
            pattern.format(kind=kind, split=splits[scene.split]) for kind in ("images", "labels")
        )
        dataset.files[f"{images}/{scene.index}{scene.suffix}"] = scene.file()
        rows = ([one.category, *yolo_row(one, scene.size, task)] for one in scene.figures)
        dataset.files[f"{labels}/{scene.index}.txt"] = "".join(" ".join(map(str, row)) + "\n" for row in rows)
    data = {
        key: pattern.format(kind="images", split=splits[split])
        for key, split in (("train", "train"), ("val", "valid"))
    }
    pose = {"kpt_shape": [3, 3], "flip_idx": [0, 2, 1]} if task == "keypoints" else {}
    dataset.files["data.yaml"] = yaml.safe_dump(data | {"names": names} | pose)
    return dataset


def label_img(scenes, names, dice):
    """LabelImg writes a classes.txt in each folder, in the order in which the names were first typed."""
    dataset, splits = Dataset({"boxes"}), spell_splits(dice)
    orders = {split: dice.sample(names, len(names)) for split in splits}
    for scene in scenes:
        folder, order = splits[scene.split], orders[scene.split]
        dataset.files[f"{folder}/classes.txt"] = "\n".join(order)
        dataset.files[f"{folder}/{scene.index}{scene.suffix}"] = scene.file()
        rows = (
            [order.index(names[one.category]), *yolo_row(one, scene.size, "boxes")] for one in scene.figures
        )
        dataset.files[f"{folder}/{scene.index}.txt"] = "\n".join(" ".join(map(str, row)) for row in rows)
    return dataset


def box_table(scenes, names, dice):
    dataset = Dataset({"boxes"})
    rows = [("filename", "split", "width", "height", "class", "xmin", "ymin", "xmax", "ymax")]
    folder = dice.choice(WORDS)
    for scene, drawn in as_drawn(scenes, dice, dataset):
        dataset.files[path := f"{folder}/{scene.number}{scene.suffix}"] = scene.file()
        rows += [(path, scene.split, *drawn.size, names[one.category], *one.edges) for one in drawn.figures]
    dataset.files["metadata.csv"] = as_csv(rows)
    return dataset


def parquet(scenes, names, dice):
    dataset, key = (
        Dataset({"boxes"}, settings={"source.box_format": "xywh"}),
        dice.choice(["category", "label"]),
    )
    pairs, is_list = as_drawn(scenes, dice, dataset), dice.random() < 0.5
    inner = {
        "pose": {"_type": "ClassLabel", "names": ["a", "b"]},
        key: {"_type": "ClassLabel", "names": names},
    }
    features = {
        "image": {"_type": "Image"},
        "objects": [inner] if is_list else {"feature": inner, "_type": "Sequence"},
    }
    for split, name in (("train", "train"), ("valid", "validation")):
        rows = []
        for scene, drawn in (pair for pair in pairs if pair[0].split == split):
            objects = [{"pose": 1, "bbox": one.box, key: one.category} for one in drawn.figures]
            lists = {column: [one[column] for one in objects] for column in objects[0]}
            rows.append(
                {"image": {"bytes": scene.file(), "path": None}, "objects": objects if is_list else lists}
            )
        metadata = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.Table.from_pylist(rows).replace_schema_metadata(metadata), out := io.BytesIO())
        dataset.files[f"data/{name}-00000-of-00001.parquet"] = out.getvalue()
    return dataset


def tf_detection(scenes, names, dice):
    dataset = Dataset({"boxes"})
    for scene, drawn in as_drawn(scenes, dice, dataset):
        edges = np.array([flat(one.edges, drawn.size) for one in drawn.figures]).T
        features = {
            f"image/object/bbox/{name}": (float, own)
            for name, own in zip(("xmin", "ymin", "xmax", "ymax"), edges.tolist(), strict=True)
        }
        features |= {
            "image/encoded": (bytes, [scene.file()]),
            "image/object/class/text": (bytes, [names[one.category].encode() for one in drawn.figures]),
            "image/object/class/label": (int, [one.category + 1 for one in drawn.figures]),
        }
        name = f"{scene.split}.record"
        dataset.files[name] = dataset.files.get(name, b"") + encode_example(features)
    return dataset


def label_maps(scenes, names, dice):
    """Under any folder names."""
    photos, maps = dice.choice([("images", "masks"), dice.sample(WORDS, 2), dice.sample(WORDS, 2)])
    pattern, splits = dice.choice(["{kind}/{split}", "{split}/{kind}", "{split}_{kind}"]), spell_splits(dice)
    values = dice.choice([[1, 2, 3, 4, 5], [255] * 5, [300, 2, 7000, 4, 9]])
    dataset, suffix = (
        Dataset({"map"}, map_values=values),
        "" if maps == "masks" else dice.choice(["", "_L", "_mask"]),
    )
    for scene, drawn in as_drawn(scenes, dice, dataset):
        folders = [pattern.format(kind=kind, split=splits[scene.split]) for kind in (photos, maps)]
        dataset.files[f"{folders[0]}/{scene.index:03}{scene.suffix}"] = scene.file()
        labels = Image.fromarray(drawn.label_map(values))
        dataset.files[f"{folders[1]}/{scene.index:03}{suffix}.png"] = encode(labels, "PNG")
    return dataset


ONE_FIGURE = (class_folders, class_table)
LAYOUTS = (*ONE_FIGURE, coco, yolo, voc, label_img, box_table, parquet, tf_detection, label_maps)
