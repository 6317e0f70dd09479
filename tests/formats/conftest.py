import functools
import json

import pytest

from tests.support.commands import succeeds
from tests.support.data import photo


@pytest.fixture(scope="package")
def coco(tmp_path_factory):
    """Six train images of several shapes, with ids out of order, and two val images."""
    root = tmp_path_factory.mktemp("coco")
    (root / "annotations").mkdir()
    for split, ids in (("train", [30, 4, 100, 7, 52, 9]), ("val", [11, 2])):
        (root / f"{split}2017").mkdir()
        for id in ids:
            (root / f"{split}2017/{id:012}.jpg").write_bytes(photo(id, (40 + id % 9, 36 + id % 13)))
        document = {
            "images": [{"id": id, "file_name": f"{id:012}.jpg"} for id in ids],
            "annotations": [{"image_id": id, "caption": text} for id in ids for text in (f"A {id}.", "猫")],
        }
        (root / f"annotations/captions_{split}2017.json").write_text(json.dumps(document))
    return root


@pytest.fixture(scope="package")
def _packs(coco, tmp_path_factory):
    sizes = {"stylegan2": "16,32", "virtex": "24", "cn-clip": None}

    @functools.cache
    def pack(format):
        output, size = tmp_path_factory.mktemp(format) / "out", sizes.get(format, "32")
        options = ["--exact", "--set", "output.shuffle=false", *(["--size", size] if size else [])]
        succeeds("pack", coco, "-o", output, "--format", format, *options)
        return output

    return pack


@pytest.fixture
def packed(_packs, server):
    """`packed(format)` is `coco` in that format. Tests share it, so they only read it."""
    return _packs
