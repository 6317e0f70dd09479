"""Save painted scenes as labelling tools do. Nothing here comes from packline."""

import base64
import itertools
import json
import math
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from tests.scenes.layouts import KEYPOINTS, WORDS, Dataset, as_drawn, flat, spell_splits
from tests.scenes.painting import encode


def measure(figure):
    """Its rectangle's width, height and angle, clockwise in degrees."""
    first, second, third, _ = figure.corners
    x, y = second - first
    return math.hypot(x, y), math.dist(second, third), math.degrees(math.atan2(y, x))


def crop_mask(figure, size):
    mask = figure.mask(size)
    left, top, right, bottom = Image.fromarray(mask).getbbox()
    return mask[top:bottom, left:right], left, top


def list_points(figure):
    return [(name, point) for name, point in figure.keypoints.items() if point is not None]


def labelme(scenes, names, dice, task=None):
    task = task or dice.choice(["boxes", "outlines", "corners", "keypoints"])
    dataset, splits, holds_image = Dataset({"boxes", task}), spell_splits(dice), dice.random() < 0.3
    for scene in scenes:
        shapes = []
        for group, one in enumerate(scene.figures):
            own = [("rectangle", np.reshape(one.edges, (2, 2))[:: dice.choice([1, -1])])]
            own = [("oriented_rectangle", one.corners)] if task == "corners" else own
            own = [("polygon", outline) for outline in one.outlines] if task == "outlines" else own
            base = {"label": names[one.category], "group_id": group, "flags": {}}
            drawn = [base | {"shape_type": kind, "points": points.tolist()} for kind, points in own]
            if task == "outlines" and dice.random() < 0.2:
                mask, left, top = crop_mask(one, scene.size)
                points = [[left, top], [left + mask.shape[1] - 1, top + mask.shape[0] - 1]]
                text = base64.b64encode(encode(Image.fromarray(mask), "PNG")).decode()
                drawn = [base | {"shape_type": "mask", "points": points, "mask": text}]
            shapes += drawn + [
                base | {"label": name, "shape_type": "point", "points": [point.tolist()]}
                for name, point in list_points(one) * (task == "keypoints")
            ]
        stem = f"{splits[scene.split]}/{scene.index}"
        dataset.files |= {} if holds_image else {stem + scene.suffix: scene.file()}
        dataset.files[f"{stem}.json"] = json.dumps(
            {
                "version": "5.5.0",
                "flags": {},
                "shapes": dice.sample(shapes, len(shapes)),
                "imagePath": f"..\\old\\{scene.index}{scene.suffix}",
                "imageData": base64.b64encode(scene.file()).decode() if holds_image else None,
                "imageHeight": scene.size[1],
                "imageWidth": scene.size[0],
            },
            indent=2,
        )
    return dataset


def add(parent, tag, text=None, **attributes):
    element = ElementTree.SubElement(parent, tag, {key: str(value) for key, value in attributes.items()})
    element.text = text
    return element


def add_cvat_shape(image, figure, size, task, dice, **given):
    def spell(points):
        return ";".join(f"{x:.2f},{y:.2f}" for x, y in points)

    if task == "outlines" and dice.random() < 0.3:
        mask, left, top = crop_mask(figure, size)
        values = np.concatenate([[False], mask.ravel()])
        runs = np.diff([0, *np.flatnonzero(values[1:] != values[:-1]), mask.size])
        place = {"left": left, "top": top, "width": mask.shape[1], "height": mask.shape[0]}
        add(image, "mask", rle=", ".join(map(str, runs)), **place, **given)
    elif task == "outlines":
        for outline in figure.outlines:
            add(image, "polygon", points=spell(outline), **given)
    elif task == "corners":
        (width, height, degrees), (x, y) = measure(figure), figure.corners.mean(0)
        edges = {"xtl": x - width / 2, "ytl": y - height / 2, "xbr": x + width / 2, "ybr": y + height / 2}
        add(image, "box", rotation=degrees % 360 or 180, **edges, **given)
    else:
        add(image, "box", **dict(zip(("xtl", "ytl", "xbr", "ybr"), figure.edges, strict=True)), **given)
    if task == "keypoints":
        skeleton = add(image, "skeleton", **given)
        for name, point in figure.keypoints.items():
            add(
                skeleton,
                "points",
                label=name,
                outside=int(point is None),
                points=spell([(9, 9) if point is None else point]),
            )


def cvat(scenes, names, dice, task=None):
    task = task or dice.choice(["boxes", "outlines", "corners", "keypoints"])
    dataset, splits, root = Dataset({"boxes", task}), spell_splits(dice), ElementTree.Element("annotations")
    add(root, "version", "1.1")
    tasks = add(project := add(add(root, "meta"), "project"), "tasks")
    for subset in splits.values():
        add(add(tasks, "task"), "subset", subset)
    labels = add(project, "labels")
    for name in names:
        add(add(labels, "label"), "name", name)
        for point in KEYPOINTS * (task == "keypoints"):
            add(label := add(labels, "label"), "name", point)
            add(label, "parent", name)
    for scene in scenes:
        name, subset, (width, height) = f"{scene.index}{scene.suffix}", splits[scene.split], scene.size
        dataset.files[f"images/{subset}/{name}"] = scene.file()
        image = add(root, "image", id=scene.number, name=name, subset=subset, width=width, height=height)
        for group, one in enumerate(scene.figures, 1):
            add_cvat_shape(
                image, one, scene.size, task, dice, label=names[one.category], occluded=0, group_id=group
            )
    ElementTree.indent(root)
    dataset.files["annotations.xml"] = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return dataset


def pack_brush(mask):
    """Label Studio's runs of RGBA bytes, each with its length in 16 bits."""
    values = np.repeat(mask.ravel(), 4)
    starts = [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1), len(values)]
    bits = f"{len(values):032b}{7:05b}" + "".join(f"{width - 1:04b}" for width in (3, 4, 8, 16))
    for start, stop in itertools.pairwise(starts):
        for at in range(start, stop, 1 << 16):
            bits += f"111{min(stop - at, 1 << 16) - 1:016b}{255 * int(values[start]):08b}"
    bits += "0" * (-len(bits) % 8)
    return [int(bits[at : at + 8], 2) for at in range(0, len(bits), 8)]


def label_studio(scenes, names, dice):
    task, splits, tasks = dice.choice(["boxes", "outlines", "corners"]), spell_splits(dice), []
    dataset = Dataset({"boxes", task})
    for scene in scenes:
        dataset.files[f"{splits[scene.split]}/my {scene.number}{scene.suffix}"] = scene.file()
        percent, results = np.divide(scene.size, 100), []
        for number, one in enumerate(scene.figures):
            width, height, degrees = measure(one)
            place = [*one.corners[0], width, height] if task == "corners" else one.box
            value = dict(zip(("x", "y", "width", "height"), flat(place, percent), strict=True))
            kind, value = "rectangle", value | {"rotation": (degrees % 360 or 1e-6) * (task == "corners")}
            if task == "outlines" and dice.random() < 0.3:
                kind, value = "brush", {"format": "rle", "rle": pack_brush(one.mask(scene.size))}
            elif task == "outlines":
                kind, value = "polygon", {"points": (one.outline / percent).tolist(), "closed": True}
            size = {"original_width": scene.size[0], "original_height": scene.size[1], "image_rotation": 0}
            value[f"{kind}labels"] = [names[one.category]]
            results.append(
                {"id": f"r{number}", "type": f"{kind}labels", "from_name": "label", "value": value} | size
            )
        tasks.append(
            {
                "id": scene.number,
                "annotations": [
                    {"result": [], "was_cancelled": True},
                    {"result": results, "was_cancelled": False},
                ],
                "predictions": [{"result": results}],
                "data": {
                    "image": f"/data/upload/3/{dice.getrandbits(32):08x}-my_{scene.number}{scene.suffix}"
                },
            }
        )
    dataset.files["project-3-at-2026-01-01.json"] = json.dumps(tasks)
    return dataset


def via(scenes, names, dice):
    task, splits, key = dice.choice(["boxes", "outlines"]), spell_splits(dice), dice.choice(WORDS)
    dataset, entries = Dataset({"boxes", task}), {split: {} for split in splits}
    for scene, drawn in as_drawn(scenes, dice, dataset):
        name, regions = f"{scene.index}{scene.suffix}", []
        dataset.files[f"{splits[scene.split]}/{name}"] = scene.file()
        for one in drawn.figures:
            across, down = one.outline.T.tolist()
            shape = {"name": "rect", **dict(zip(("x", "y", "width", "height"), one.box, strict=True))}
            shape = (
                shape
                if task == "boxes"
                else {"name": "polygon", "all_points_x": across, "all_points_y": down}
            )
            regions.append({"shape_attributes": shape, "region_attributes": {key: names[one.category]}})
        entries[scene.split][f"{name}1"] = {
            "filename": name,
            "size": 1,
            "regions": regions,
            "file_attributes": {},
        }
    for split, own in entries.items():
        document = dice.choice([own, {"_via_settings": {}, "_via_img_metadata": own}])
        dataset.files[f"{splits[split]}/via_region_data.json"] = json.dumps(document)
    return dataset


LAYOUTS = (labelme, cvat, label_studio, via)
