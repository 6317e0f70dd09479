"""`v1.tar.xz` holds outputs of format version 1 from before the first release."""

import os
import tarfile
from pathlib import Path

import numpy as np
from PIL import Image

import packline
from tests.support.commands import succeeds
from tests.support.data import edit_lmdb

COUNT = 3


def pixels(number):
    return np.arange(8 * 8 * 3, dtype=np.uint8).reshape(8, 8, 3) + 20 * number


def write_source(folder):
    folder.mkdir()
    for number in range(COUNT):
        # PPM, whose bytes no library's version changes.
        Image.fromarray(pixels(number)).save(folder / f"{number}.ppm")
        (folder / f"{number}.txt").write_text(f"picture {number}")
        os.utime(folder / f"{number}.ppm", (0, 0))
    return folder


def test_they_open_verify_and_repair(server, tmp_path):
    with tarfile.open(Path(__file__).parent / "v1.tar.xz") as archive:
        archive.extractall(tmp_path / "old", filter="data")
    outputs = sorted((tmp_path / "old").iterdir())
    assert len(outputs) >= 8

    edit_lmdb(tmp_path / "old/lmdb/train", {"8-00000001": None})
    source = write_source(tmp_path / "source")
    assert succeeds("repair", tmp_path / "old/lmdb", "--source", source)["processed"] == 1

    for output in outputs:
        assert succeeds("verify", output)["format"] == output.name
        records = list(packline.open(output))
        assert [(one["id"], one["captions"]) for one in records] == [
            (f"{number}.ppm", [f"picture {number}"]) for number in range(COUNT)
        ]
        assert all(np.array_equal(one["image"], pixels(number)) for number, one in enumerate(records))
