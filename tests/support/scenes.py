"""COCO sets of red shapes on grey, so that a label can be checked against the pixels alone."""

import io
import json

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 120, 80
BOX = [34, 10, 30, 40]
# An L within the box, which no flip or turn leaves as it is.
OUTLINE = [[34, 10, 46, 10, 46, 38, 64, 38, 64, 50, 34, 50]]


def shape():
    mask = np.zeros((HEIGHT, WIDTH), np.uint8)
    mask[10:50, 34:46] = mask[38:50, 34:64] = 1
    return mask


def scene(orientation=1, grey=100):
    """The shape lies at BOX in the file's own pixels."""
    pixels = np.where(shape()[..., None], np.uint8([255, 0, 0]), np.uint8(grey))
    exif, out = Image.Exif(), io.BytesIO()
    exif[274] = orientation
    Image.fromarray(pixels).save(out, "PNG", exif=exif)
    return out.getvalue()


def red(pixels):
    return pixels[..., 0].astype(int) - pixels[..., 2] > 127


def box_of(mask):
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return [columns[0], rows[0], columns[-1] + 1 - columns[0], rows[-1] + 1 - rows[0]]


def assert_labels_fit(record):
    seen = red(record["image"])
    assert np.allclose(record["boxes"], [box_of(seen)], atol=1.5)
    if "masks" in record:
        (mask,) = record["masks"]
        assert (mask & seen).sum() / (mask | seen).sum() > 0.85


def write_coco(root, splits, caption="An L.", box=BOX, crowd=1):
    """`splits` gives the image ids of train and val. Each image also has an object at its very left edge."""
    (root / "annotations").mkdir(parents=True, exist_ok=True)
    for split, ids in splits.items():
        (root / f"{split}2017").mkdir(exist_ok=True)
        for id in ids:
            if not (path := root / f"{split}2017/{id}.png").exists():
                path.write_bytes(scene(grey=20 * id % 200))
        images = [{"id": id, "file_name": f"{id}.png", "width": WIDTH, "height": HEIGHT} for id in ids]
        edge = {"category_id": 9, "bbox": [0, 0, 5, 5], "iscrowd": crowd}
        objects = [edge, {"category_id": 7, "bbox": box, "segmentation": OUTLINE, "iscrowd": 0}]
        for kind, annotations in (("captions", [{"caption": caption}]), ("instances", objects)):
            document = {
                "images": images,
                "annotations": [{"image_id": id, **one} for id in ids for one in annotations],
                "categories": [{"id": 7, "name": "ell"}, {"id": 9, "name": "edge"}],
            }
            (root / f"annotations/{kind}_{split}2017.json").write_text(json.dumps(document))
    return root
