"""Whatever is done to a file, a source gives findings or one sentence."""

import io
import json
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from packline.core.errors import PacklineError, Rejected
from tests.support.sources import JPEG, json_lines, listed, write, write_zip

seeded = settings(max_examples=100, derandomize=True, deadline=None, database=None)


def zipped(files, compression=zipfile.ZIP_DEFLATED):
    return write_zip(io.BytesIO(), files, compression).getvalue()


def npy():
    file = io.BytesIO()
    np.save(file, np.zeros(2, "uint8"))
    return file.getvalue()


IMAGES = "1\tAAAA\n02\t_-8=\n"
TEXT = {"text_id": 1, "text": "猫", "image_ids": [1, 2]}
ROW = {"path": "a.jpg", "id": 1, "split": "val", "text": "a", "image": 2}
IMAGE, CAPTION = {"id": 1, "file_name": "a.jpg"}, {"image_id": 1, "caption": "猫"}
# For each file: the kind that reads it, and its clean bytes.
SAMPLES = {
    "t.csv": ("table", b'path,id,split,n,captions\na.jpg,1,val,0.5,"[""a"",\n""b""]"\n'),
    "t.tsv": ("table", 'path\tn\ttext\na.jpg\t1,5\t"猫"\n'.encode("utf-16")),
    "t.jsonl": ("table", json_lines(ROW, ROW).encode()),
    "c.json": ("coco", json.dumps({"images": [IMAGE], "annotations": [CAPTION]}).encode()),
    "train_imgs.tsv": ("tsv", IMAGES.encode()),
    "train_texts.jsonl": ("tsv", json_lines(TEXT).encode()),
    "a.zip": ("folder", zipped({"x/a.jpg": JPEG, "x/a.txt": "猫", "x/猫": JPEG})),
    "a.npz": ("arrays", zipped({"a.npy": npy()})),
    "a.npy": ("arrays", npy()),
}
SPLINTERS = st.sampled_from([*(bytes([c]) for c in b'"\n\r\t,;\0\\[{-'), b"\\ud800", b"9" * 30, b"\xff\xfe"])
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 4), SPLINTERS | st.binary(max_size=4)), max_size=4
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "\0", "\ud800", "a.jpg", "/", "²"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=2), inner, max_size=2),
    max_leaves=3,
)


def outcome(name, content):
    """Lists and reads everything. Returns the error's sentence, if there was one."""
    kind = SAMPLES[name][0]
    if name == "a.npy":
        name, content = "a.npz", zipped({name: content})
    with tempfile.TemporaryDirectory() as folder:
        root = write(Path(folder), {"a.jpg": JPEG, "train_imgs.tsv": IMAGES, name: content})
        try:
            found = listed(kind, root if kind in ("tsv", "arrays") else root / name)
        except PacklineError as error:
            return str(error)
        for id, item in found.good.items():
            json.dumps([id, item.fields])
            with suppress(Rejected):
                found.read(id)
    return ""


@pytest.mark.parametrize("name", SAMPLES)
@seeded
@given(edits=EDITS, overwrite=st.booleans(), cut=st.none() | st.integers(0, 200))
def test_damaged_bytes(name, edits, overwrite, cut):
    content = bytearray(SAMPLES[name][1])
    for place, length, splinter in edits:
        place %= len(content) or 1
        content[place : place + (len(splinter) if overwrite else length)] = splinter
    assert outcome(name, bytes(content[:cut]))[-1:] in ("", ".")


@seeded
@given(key=st.sampled_from(sorted({*TEXT, *ROW, *IMAGE, *CAPTION, "images", "annotations"})), value=VALUES)
def test_values_of_the_wrong_type(key, value):
    odd = {key: value}
    files = {
        "t.jsonl": ROW | odd,
        "train_texts.jsonl": TEXT | odd,
        "c.json": {"images": [IMAGE | odd], "annotations": [CAPTION | odd]} | odd,
    }
    for name, content in files.items():
        assert "\n" not in outcome(name, json.dumps(content))
