"""Each format, read the way its own project reads it."""

import base64
import io
import json
import pickle
import pickletools

import numpy as np
import pytest
from PIL import Image

from tests.support.data import lmdb_entries, pixels_of

IDS = [30, 4, 100, 7, 52, 9]


def source(coco, id):
    return (coco / f"train2017/{id:012}.jpg").read_bytes()


def encoded(data, size, kind, **options):
    """The short edge to the size, then the centre square."""
    image, out = Image.open(io.BytesIO(data)), io.BytesIO()
    image = image.resize(
        [int(size * edge / min(image.size)) for edge in image.size], Image.Resampling.LANCZOS
    )
    left, top = (round((edge - size) / 2) for edge in image.size)
    image.crop((left, top, left + size, top + size)).save(out, kind, **options)
    return out.getvalue()


def test_lmdb(packed, coco):
    entries = lmdb_entries(packed("lmdb") / "train")
    assert entries.pop("length") == b"6"
    for number, id in enumerate(IDS):
        assert entries.pop(f"32-{number:08}") == encoded(source(coco, id), 32, "JPEG", quality=95)
        assert json.loads(entries.pop(f"fields-{number:08}")) == {"id": id, "captions": [f"A {id}.", "猫"]}
    assert not entries


@pytest.mark.parametrize(
    ("format", "sizes", "digits", "kind", "quality"),
    [("diffae", [32], 7, "WEBP", 90), ("stylegan2", [16, 32], 5, "JPEG", 100)],
)
def test_resized_lmdbs(packed, coco, format, sizes, digits, kind, quality):
    assert lmdb_entries(packed(format) / "train") == {"length": b"6"} | {
        f"{size}-{number:0{digits}}": encoded(source(coco, id), size, kind, quality=quality)
        for size in sizes
        for number, id in enumerate(IDS)
    }


def test_infinitygan(packed, coco):
    entries = lmdb_entries(packed("infinitygan") / "train")
    assert entries.pop("length") == b"6"
    for number, id in enumerate(IDS):
        whole, value = pixels_of(source(coco, id)), entries.pop(f"32-{number:08}")
        top, left = (round((edge - 32) / 2) for edge in whole.shape[:2])
        assert value.startswith(b"\x89PNG")
        assert np.array_equal(pixels_of(value), whole[top : top + 32, left : left + 32])
    assert not entries


def test_folder(packed, coco):
    files = {path.name: path.read_bytes() for path in (packed("folder") / "train-img").iterdir()}
    assert files == {f"32-{n:08}.png": encoded(source(coco, id), 32, "PNG") for n, id in enumerate(IDS)}


def test_virtex(packed, coco, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    import albumentations

    entries = lmdb_entries(packed("virtex") / "serialized_train.lmdb")
    assert len(entries) == 6 and len(lmdb_entries(packed("virtex") / "serialized_val.lmdb")) == 2
    for number, id in enumerate(IDS):
        image_id, pixels, captions = pickle.loads(entries[str(number)])
        assert (image_id, captions) == (id, [f"A {id}.", "猫"])
        shrunk = albumentations.SmallestMaxSize(24)(image=pixels_of(source(coco, id)))["image"]
        assert pixels.dtype == np.uint8 and np.array_equal(pixels, shrunk)
    # NumPy 1.x has no numpy._core.
    assert not any("_core" in str(argument) for _, argument, _ in pickletools.genops(entries["0"]))


def test_cn_clip(packed, coco):
    folder = packed("cn-clip") / "train"
    images, pairs = lmdb_entries(folder / "imgs"), lmdb_entries(folder / "pairs")
    assert (images.pop("num_images"), pairs.pop("num_samples")) == (b"6", b"12")
    assert {int(id): base64.urlsafe_b64decode(text) for id, text in images.items()} == {
        id: source(coco, id) for id in IDS
    }
    loaded = [pickle.loads(pairs[str(number)]) for number in range(12)]
    assert [(id, text) for id, _, text in loaded] == [(id, text) for id in IDS for text in (f"A {id}.", "猫")]
    lines = map(json.loads, (folder / "train_texts.jsonl").read_bytes().splitlines())
    assert [(*line["image_ids"], line["text_id"], line["text"]) for line in lines] == loaded


def test_tfrecord(packed, coco):
    import tensorflow as tf

    from packline.tfrecord import read

    folder = packed("tfrecord") / "train"
    layout = pickle.loads((folder / "layout.pkl").read_bytes())
    assert layout == {"id": {"dtype": "int64"}, "image": {"dtype": "str"}, "captions": {"dtype": "str"}}
    kinds = {"int64": tf.int64, "str": tf.string}
    features = {name: tf.io.FixedLenFeature([], kinds[spec["dtype"]]) for name, spec in layout.items()}
    shards = tf.data.TFRecordDataset(sorted(map(str, folder.glob("train-???.tfr"))))
    records = list(shards.map(lambda one: tf.io.parse_single_example(one, features)).as_numpy_iterator())
    assert [(record["id"], json.loads(record["captions"]), record["image"]) for record in records] == [
        (id, [f"A {id}.", "猫"], encoded(source(coco, id), 32, "JPEG", quality=95)) for id in IDS
    ]
    assert [batch["id"].numpy().tolist() for batch in read(folder, batch_size=6)] == [IDS]
