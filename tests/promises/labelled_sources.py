"""Small labelled sources for a release to pack. Each writer takes a folder and the pictures' numbers."""

import io

from PIL import Image

from tests.support.scenes import BOX, HEIGHT, OUTLINE, WIDTH, scene, shape
from tests.support.sources import json_lines, write


def _png(image):
    out = io.BytesIO()
    image.save(out, "PNG")
    return out.getvalue()


def _pictures(folder, numbers):
    return {f"{folder}/{number}.png": scene(grey=20 * number) for number in numbers}


def _shares(values):
    return " ".join(f"{value / (WIDTH, HEIGHT)[at % 2]:.6f}" for at, value in enumerate(values))


def _yolo(root, numbers, row, more=""):
    labels = {f"labels/train/{number}.txt": row for number in numbers}
    description = {"data.yaml": f"train: images/train\nnames: [edge, ell]\n{more}"}
    write(root, _pictures("images/train", numbers) | labels | description)


def polygons(root, numbers):
    _yolo(root, numbers, f"1 {_shares(OUTLINE[0])}\n")


def pose(root, numbers):
    row = f"1 {_shares([49, 30, 30, 40])} {_shares([36, 12])} 2 {_shares([60, 45])} 1\n"
    _yolo(root, numbers, row, "kpt_shape: [2, 3]\nflip_idx: [1, 0]\n")


def voc(root, numbers):
    box = "<bndbox><xmin>35</xmin><ymin>11</ymin><xmax>64</xmax><ymax>50</ymax></bndbox>"
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    thing = f"<object><name>ell</name><difficult>1</difficult>{box}</object>"
    files = {
        f"Annotations/{number}.xml": f"<annotation><filename>{number}.png</filename>{size}{thing}</annotation>"
        for number in numbers
    }
    write(root, _pictures("JPEGImages", numbers) | files)


def table(root, numbers):
    rows = (
        {"file_name": f"images/{number}.png", "boxes": [BOX], "label": "ell", "score": number / 10}
        for number in numbers
    )
    write(root, _pictures("images", numbers) | {"metadata.jsonl": json_lines(*rows)})


def label_maps(root, numbers):
    masks = {f"masks/{number}.png": _png(Image.fromarray(shape() * number)) for number in numbers}
    write(root, _pictures("images", numbers) | masks)


def pairs(root, numbers):
    large = _pictures("gt", numbers)
    small = {f"lq{name[2:]}": _png(Image.open(io.BytesIO(data)).reduce(4)) for name, data in large.items()}
    write(root, large | small)


WRITERS = {
    "polygons": polygons,
    "pose": pose,
    "voc": voc,
    "table": table,
    "label-maps": label_maps,
    "pairs": pairs,
}
