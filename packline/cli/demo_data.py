"""Small generated data sets, in COCO's shape and as a folder of classes, for trying packline without data."""

import json
import random
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

_COLOURS = ("red", "green", "blue", "brown", "purple", "teal")
_SHAPES = ("circle", "square", "triangle")
_SIZES = ((640, 480), (480, 640), (640, 427), (500, 375))


def write_coco(folder: Path) -> None:
    """24 train and 8 val pictures of shapes, with two captions each. Files already there are kept."""
    (folder / "annotations").mkdir(parents=True, exist_ok=True)
    for split, ids in (("train2017", range(1, 25)), ("val2017", range(101, 109))):
        (folder / split).mkdir(exist_ok=True)
        images = []
        captions: list[dict[str, Any]] = []
        instances: list[dict[str, Any]] = []
        for image_id in ids:
            picture, objects = _draw(random.Random(image_id))
            path = folder / split / f"{image_id:012d}.jpg"
            if not path.exists():
                picture.save(path, quality=92)
            images.append(
                {"id": image_id, "file_name": path.name, "width": picture.width, "height": picture.height}
            )
            names = [f"a {one.pop('colour')} {_SHAPES[one['category_id'] - 1]}" for one in objects]
            for caption in (f"{' and '.join(names).capitalize()}.", f"A drawing with {names[-1]} in front."):
                captions.append({"id": len(captions), "image_id": image_id, "caption": caption})
            for one in objects:
                instances.append({"id": len(instances), "image_id": image_id, "iscrowd": 0, **one})
        categories = [{"id": number, "name": name} for number, name in enumerate(_SHAPES, 1)]
        for kind, annotations in (("captions", captions), ("instances", instances)):
            document = {"images": images, "annotations": annotations, "categories": categories}
            (folder / "annotations" / f"{kind}_{split}.json").write_text(json.dumps(document))


def write_classes(folder: Path) -> None:
    """A folder for each shape, with 16 pictures of it. Files already there are kept."""
    for shape in _SHAPES:
        (folder / shape).mkdir(parents=True, exist_ok=True)
        for number in range(16):
            chance = random.Random(f"{shape} {number}")
            picture = _background((128, 96), chance)
            _add_shape(picture, shape, chance.randint(40, 80), chance.choice(_COLOURS), chance)
            if not (path := folder / shape / f"{number:02}.jpg").exists():
                picture.save(path, quality=92)


def write_all(folder: Path) -> None:
    write_coco(folder / "demo")
    write_classes(folder / "shapes")
    write_masks(folder / "masks")


def write_masks(folder: Path) -> None:
    """Pictures beside their label maps, in which each shape has its number."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(16):
        picture, objects = _draw(random.Random(f"masks {number}"))
        mask = Image.new("L", picture.size)
        for one in objects:
            ImageDraw.Draw(mask).polygon(one["segmentation"][0], one["category_id"])
        for image, path in (
            (picture, folder / f"images/{number:02}.jpg"),
            (mask, folder / f"masks/{number:02}.png"),
        ):
            if not path.exists():
                image.save(path)


def _background(size: tuple[int, int], chance: random.Random) -> Image.Image:
    corners = bytes(chance.randint(170, 255) for _ in range(3 * 3 * 3))
    return Image.frombytes("RGB", (3, 3), corners).resize(size, Image.Resampling.BICUBIC)


def _add_shape(
    picture: Image.Image, shape: str, edge: int, colour: str, chance: random.Random
) -> dict[str, Any]:
    """Return its box and its outline, as COCO writes them."""
    x, y = chance.randrange(picture.width - edge), chance.randrange(picture.height - edge)
    outline = [(x + across * edge, y + down * edge) for across, down in _outline(shape)]
    ImageDraw.Draw(picture).polygon(outline, fill=colour)
    return {
        "bbox": [x, y, edge, edge],
        "segmentation": [[round(value, 1) for point in outline for value in point]],
    }


def _draw(chance: random.Random) -> tuple[Image.Image, list[dict[str, Any]]]:
    picture, objects = _background(chance.choice(_SIZES), chance), []
    for colour in chance.sample(_COLOURS, chance.randint(2, 3)):
        edge, shape = chance.randint(80, 200), chance.randrange(len(_SHAPES))
        drawn = _add_shape(picture, _SHAPES[shape], edge, colour, chance)
        objects.append({"colour": colour, "category_id": shape + 1, **drawn})
    return picture, objects


def _outline(shape: str) -> list[tuple[float, float]]:
    if shape == "circle":
        points = (0.5 * 1j ** (step / 12) for step in range(48))
        return [(0.5 + point.real, 0.5 + point.imag) for point in points]
    return [(0, 0), (1, 0), (1, 1), (0, 1)] if shape == "square" else [(0.5, 0), (1, 1), (0, 1)]
