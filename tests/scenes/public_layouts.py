"""Save painted scenes as public datasets are laid out. Nothing here comes from packline."""

import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.scenes.layouts import WORDS, Dataset, as_csv, as_drawn, flat, spell_splits, yolo_row
from tests.scenes.painting import encode

SHORT = {"train": "train", "valid": "val"}


def spell_rows(rows):
    return "".join(" ".join(map(str, row)) + "\n" for row in rows)


def dota(scenes, names, dice):
    dataset = Dataset({"boxes", "corners"})
    for scene, drawn in as_drawn(scenes, dice, dataset):
        dataset.files[f"{SHORT[scene.split]}/images/P{scene.index}{scene.suffix}"] = scene.file()
        rows = ([*flat(one.corners), names[one.category], dice.randrange(2)] for one in drawn.figures)
        text = "imagesource:GoogleEarth\ngsd:0.1\n" + spell_rows(rows)
        dataset.files[f"{SHORT[scene.split]}/labelTxt/P{scene.index}.txt"] = text
    return dataset


def kitti(scenes, names, dice):
    dataset, splits = (
        Dataset({"boxes"}, names=["Car", "Van", "Tram", "Cyclist", "Person_sitting"]),
        spell_splits(dice),
    )
    for scene, drawn in as_drawn(scenes, dice, dataset):
        dataset.files[f"{splits[scene.split]}/image_2/{scene.index:06}{scene.suffix}"] = scene.file()
        rows = [(dataset.names[one.category], one.edges) for one in drawn.figures] + [
            ("DontCare", [1, 1, 9, 9])
        ]
        text = spell_rows(
            [name, 0.0, 0, -1.5, *edges, 1.5, 1.6, 3.6, -0.6, 1.7, 46.7, -1.59] for name, edges in rows
        )
        dataset.files[f"{splits[scene.split]}/label_2/{scene.index:06}.txt"] = text
    return dataset


def darknet(scenes, names, dice):
    files = {"obj.data": "classes = 5\ntrain = data/a.txt\nvalid=data/b.txt\nnames = data/my.names\n"}
    files |= {"my.names": "\n".join(names), "a.txt": "", "b.txt": ""}
    for scene in scenes:
        files[path := f"obj/{scene.number}{scene.suffix}"] = scene.file()
        files[f"obj/{scene.number}.txt"] = spell_rows(
            [one.category, *yolo_row(one, scene.size, "boxes")] for one in scene.figures
        )
        files["a.txt" if scene.split == "train" else "b.txt"] += f"data/{path}\n"
    return Dataset({"boxes"}, files)


def coco_files(dataset, pairs, names, kind, annotate):
    categories = [{"id": number, "name": name} for number, name in enumerate(names, 1)]
    for split, short in SHORT.items():
        images, annotations, stem = [], [], f"annotations/{kind}_{short}2017"
        for scene, drawn in (pair for pair in pairs if pair[0].split == split):
            dataset.files[f"{short}2017/{scene.index}{scene.suffix}"] = scene.file()
            size = {"width": drawn.size[0], "height": drawn.size[1]}
            images.append({"id": scene.number, "file_name": f"{scene.index}{scene.suffix}", **size})
            annotations.append({"id": scene.number + 1, "image_id": scene.number} | annotate(drawn, stem))
        dataset.files[f"{stem}.json"] = json.dumps(
            {"images": images, "annotations": annotations, "categories": categories}
        )
    return dataset


def coco_panoptic(scenes, names, dice):
    dataset = Dataset({"boxes", "outlines"})

    def annotate(scene, folder):
        colours, segments = np.zeros((*scene.size[::-1], 3), np.uint8), []
        for one in scene.figures:
            red, green, blue = colours[one.mask(scene.size)] = dice.sample(range(256), 3)
            number = red + 256 * green + 256 * 256 * blue
            segments.append({"id": number, "category_id": one.category + 1, "bbox": one.box, "iscrowd": 0})
        dataset.files[f"{folder}/{scene.index}.png"] = encode(Image.fromarray(colours), "PNG")
        return {"file_name": f"{scene.index}.png", "segments_info": segments}

    return coco_files(dataset, as_drawn(scenes, dice, dataset), names, "panoptic", annotate)


def coco_labels(scenes, names, dice):
    pairs = list(zip(scenes, scenes, strict=True))
    return coco_files(
        Dataset({"class"}),
        pairs,
        names,
        "labels",
        lambda one, _: {"category_id": one.figures[0].category + 1},
    )


def open_images(scenes, names, dice):
    dataset = Dataset({"boxes", "outlines"})
    flags = ("IsOccluded", "IsTruncated", "IsGroupOf", "IsDepiction", "IsInside")
    dataset.files["annotations/class-descriptions-boxable.csv"] = as_csv(
        (f"/m/0{at}", name) for at, name in enumerate(names)
    )
    for split, folder in (("train", "train"), ("valid", "validation")):
        boxes = [("ImageID", "Source", "LabelName", "Confidence", "XMin", "XMax", "YMin", "YMax", *flags)]
        masks = [
            (
                "MaskPath",
                "ImageID",
                "LabelName",
                "BoxID",
                "BoxXMin",
                "BoxXMax",
                "BoxYMin",
                "BoxYMax",
                "PredictedIoU",
                "Clicks",
            )
        ]
        for scene in (one for one in scenes if one.split == split):
            key, stored = f"{scene.seed:016x}", scene.as_stored()
            dataset.files[f"images/{folder}/{key}{scene.suffix}"] = scene.file()
            for number, one in enumerate(stored.figures):
                left, top, right, bottom = flat(one.edges, stored.size)
                boxes.append(
                    (key, "xclick", f"/m/0{one.category}", 1, left, right, top, bottom, *[0] * len(flags))
                )
                name = f"{key}_m0{one.category}_{number:08x}.png"
                masks.append(
                    (name, key, f"/m/0{one.category}", f"{number:08x}", left, right, top, bottom, 0.9, "")
                )
                larger = one.mask(stored.size).repeat(2, 0).repeat(2, 1)
                dataset.files[f"masks/{folder}/{name}"] = encode(Image.fromarray(larger), "PNG")
        dataset.files[f"annotations/{folder}-annotations-bbox.csv"] = as_csv(boxes)
        dataset.files[f"annotations/{folder}-annotations-object-segmentation.csv"] = as_csv(masks)
    return dataset


def celeba(scenes, names, dice):
    dataset, boxes, splits = Dataset({"boxes"}, names=["face"] * 5), [], []
    for scene in scenes:
        dataset.files[f"Img/img_celeba/{(name := f'{scene.number:06}{scene.suffix}')}"] = scene.file()
        boxes.append([name, *scene.as_stored().figures[0].box])
        splits.append([name, int(scene.split == "valid")])
    dataset.files["Anno/list_bbox_celeba.txt"] = (
        f"{len(scenes)}\nimage_id x_1 y_1 width height\n{spell_rows(boxes)}"
    )
    dataset.files["Anno/identity_CelebA.txt"] = spell_rows([name, 7] for name, _ in splits)
    dataset.files["Eval/list_eval_partition.txt"] = spell_rows(splits)
    return dataset


def path_lists(scenes, names, dice):
    files, folder = {"synsets.txt": "\n".join(names), "train.txt": "", "val.txt": ""}, dice.choice(WORDS)
    for scene in scenes:
        files[f"{folder}/{(name := f'{scene.number}{scene.suffix}')}"] = scene.file()
        files[f"{SHORT[scene.split]}.txt"] += f"{name} {scene.figures[0].category}\n"
    return Dataset({"class"}, files)


def tag_columns(scenes, names, dice):
    """Roboflow's `_classes.csv`."""
    files = {f"{split}/_classes.csv": ", ".join(["filename", *names]) for split in SHORT}
    for scene in scenes:
        files[f"{scene.split}/{(name := f'{scene.index}{scene.suffix}')}"] = scene.file()
        flags = (str(int(at == scene.figures[0].category)) for at in range(len(names)))
        files[f"{scene.split}/_classes.csv"] += "\n" + ", ".join([name, *flags])
    return Dataset({"class"}, files)


def object_rows(scenes, names, dice):
    """A JSON array of conversations, or `metadata.parquet`."""
    files, rows = {}, []
    for scene in scenes:
        files[path := f"{SHORT[scene.split]}/{scene.index}{scene.suffix}"] = scene.file()
        turns = [{"from": "human", "value": "<image> What is it?"}, {"from": "gpt", "value": "A shape."}]
        rows.append({"image": path, "conversations": turns, "category": names[scene.figures[0].category]})
    pq.write_table(pa.Table.from_pylist(rows).rename_columns({"image": "file_name"}), out := io.BytesIO())
    return Dataset(
        {"class"},
        files | dice.choice([{"chat.json": json.dumps(rows)}, {"metadata.parquet": out.getvalue()}]),
    )


def colour_maps(scenes, names, dice):
    colours = np.array([[0, 0, 0]] + [dice.sample(range(256), 3) for _ in names], np.uint8)
    dataset, (photos, maps) = Dataset({"map"}), dice.sample(WORDS, 2)
    if dice.random() < 0.5:
        dataset.map_values, rows = [1, 2, 3, 4, 5], zip(["background", *names], colours, strict=True)
        dataset.files["labelmap.txt"] = "".join(
            "{}:{},{},{}::\n".format(name, *colour) for name, colour in rows
        )
    for scene, drawn in as_drawn(scenes, dice, dataset):
        dataset.files[f"{SHORT[scene.split]}/{photos}/{scene.index}{scene.suffix}"] = scene.file()
        image = Image.fromarray(colours[drawn.label_map([1, 2, 3, 4, 5])])
        dataset.files[f"{SHORT[scene.split]}/{maps}/{scene.index}.png"] = encode(image, "PNG")
    return dataset


ONE_FIGURE = (coco_labels, celeba, path_lists, tag_columns, object_rows)
LAYOUTS = (dota, kitti, darknet, coco_panoptic, open_images, colour_maps, *ONE_FIGURE)
