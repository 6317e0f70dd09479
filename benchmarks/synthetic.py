"""Large inputs made of small pictures, for the benchmarks of scale. Each is made once in its folder."""

import base64
import functools
import io
import json
import random
import string
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image

from benchmarks.peers.pillow_work import photos_in

PICTURES_A_CLASS = 1000
SMALL_SIZE = (96, 72)
_COCO_IMAGES, _COCO_OBJECTS = 118_000, 860_000  # as in train2017


@functools.cache
def _material(photos: Path) -> list[Image.Image]:
    return [Image.open(path).convert("RGB").resize((320, 240)) for path in photos_in(photos)[:200]]


def _small_pictures(photos: Path, seed: int, count: int) -> Iterator[bytes]:
    """Each is pieces of two photos, so that hardly any is a copy of another."""
    chance, (width, height) = random.Random(seed), SMALL_SIZE
    for _ in range(count):
        picture = Image.new("RGB", SMALL_SIZE)
        for left in (0, width // 2):
            x, y = chance.randrange(320 - width), chance.randrange(240 - height)
            picture.paste(
                chance.choice(_material(photos)).crop((x, y, x + width // 2, y + height)), (left, 0)
            )
        picture.save(out := io.BytesIO(), "JPEG", quality=85)
        yield out.getvalue()


def _near_copies(photos: Path, seed: int, count: int) -> Iterator[bytes]:
    """Nine in ten are one of 500 pictures with a pixel changed, half of them the same one."""
    chance = random.Random(seed)
    yield from _small_pictures(photos, seed, count // 10)
    for _ in range(count - count // 10):
        picture = chance.choice([_originals(photos)[0], chance.choice(_originals(photos))]).copy()
        x, y = map(chance.randrange, SMALL_SIZE)
        picture.putpixel((x, y), tuple(chance.randbytes(3)))
        picture.save(out := io.BytesIO(), "JPEG", quality=chance.randrange(80, 96))
        yield out.getvalue()


@functools.cache
def _originals(photos: Path) -> list[Image.Image]:
    return [Image.open(io.BytesIO(data)).convert("RGB") for data in _small_pictures(photos, -1 << 32, 500)]


def _write_class(photos: Path, folder: Path, number: int) -> None:
    if not (done := folder / f"{number:04}").exists():
        (draft := folder / f".{number:04}").mkdir(parents=True, exist_ok=True)
        for at, data in enumerate(_near_copies(photos, number, PICTURES_A_CLASS)):
            (draft / f"{at:03}.jpg").write_bytes(data)
        draft.rename(done)


def small_images(photos: Path, folder: Path, count: int) -> Path:
    """A folder of classes, mostly of near copies, which cost the search for duplicates most."""
    with ProcessPoolExecutor() as pool:
        list(pool.map(functools.partial(_write_class, photos, folder), range(-(-count // PICTURES_A_CLASS))))
    return folder


def captioned(images: Path, table: Path, count: int, *, edited: bool = False) -> Path:
    """A table of `small_images`, with a class and a caption each. An edit relabels one in 1,000, and drops another."""
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=chance.randint(3, 8))) for _ in range(5000)]
    with table.open("w") as file:
        file.write("image,label,caption\n")
        for at in range(count):
            number, turn = divmod(at, PICTURES_A_CLASS)
            caption = " ".join(["a photo of", *chance.choices(words, k=8)])
            if not (edited and turn == 1):
                label = f"class {0 if edited and turn == 2 else number}"
                file.write(f"{images.name}/{number:04}/{turn:03}.jpg,{label},{caption}\n")
    return table


def coco(photos: Path, folder: Path, megabytes: int) -> Path:
    """An instances file of about that size, with as many images and objects for its size as COCO's has."""
    path, chance = folder / "annotations/instances_train2017.json", random.Random(0)
    if path.exists():
        return folder
    images, objects = (count * megabytes // 450 for count in (_COCO_IMAGES, _COCO_OBJECTS))
    small_images(photos, folder / "train2017", images)
    names = (f"{at // PICTURES_A_CLASS:04}/{at % PICTURES_A_CLASS:03}.jpg" for at in range(images))
    listed = [{"id": at, "file_name": name, "width": 640, "height": 480} for at, name in enumerate(names)]
    outlines = [json.dumps([[round(chance.uniform(100, 400), 2) for _ in range(52)]]) for _ in range(100)]
    path.parent.mkdir(exist_ok=True)
    with path.with_suffix(".part").open("w") as file:
        file.write(f'{{"images": {json.dumps(listed)}, "annotations": [')
        for at in range(objects):
            rest = {"id": at, "image_id": chance.randrange(images), "category_id": 1, "iscrowd": 0}
            entry = json.dumps({**rest, "bbox": [100.5, 100.5, 299.5, 299.5]})
            file.write(f'{"," * bool(at)}{{"segmentation": {chance.choice(outlines)}, {entry[1:]}')
        file.write('], "categories": [{"id": 1, "name": "thing"}]}')
    path.with_suffix(".part").rename(path)
    return folder


def tsv(photos: Path, folder: Path, megabytes: int) -> Path:
    """The photos in base64, again and again."""
    path = folder / "train_imgs.tsv"
    if not path.exists():
        folder.mkdir(parents=True, exist_ok=True)
        encoded = [base64.b64encode(photo.read_bytes()) for photo in photos_in(photos)[:200]]
        with path.with_suffix(".part").open("wb") as file:
            number = 0
            while file.tell() < megabytes * 10**6:
                file.write(b"%d\t%s\n" % (number, encoded[number % len(encoded)]))
                number += 1
        path.with_suffix(".part").rename(path)
    return folder
