import io

import numpy as np

from packline.core.items import ArrayLayout
from packline.sources.detection import detect_kind
from tests.support.sources import JPEG, listed, write


def npz(**changes):
    usual = {
        "n": np.int64(1),
        "gain": np.float32(2),
        "name": "a",
        "on": True,
        "data": np.zeros((2, 3), "int16"),
    }
    file = io.BytesIO()
    np.savez_compressed(file, **usual | changes)
    return file.getvalue()


def test_the_commonest_layout_comes_first_and_other_files_are_rejected(tmp_path):
    files = {
        "train/0.npz": npz(data=np.zeros(3, "int16")),
        "train/1.npz": npz(),
        "val/2.npz": npz(name="a longer name"),
        "val/extra.npz": npz(more=1),
        "val/pickle.npz": npz(data=np.array([{}])),
        "val/big.npz": npz(data=np.zeros(100_000)),
        "val/cut.npz": npz()[:200],
        "val/README.md": "words",
    }
    found = listed(detect_kind(write(tmp_path, files)), tmp_path, max_bytes=10_000)
    assert found.findings[0] == ArrayLayout(
        {
            "n": {"dtype": "int64"},
            "gain": {"dtype": "float32"},
            "name": {"dtype": "str"},
            "on": {"shape": [], "dtype": "bool"},
            "data": {"shape": [2, 3], "dtype": "int16"},
        }
    )
    assert {id: item.split for id, item in found.good.items()} == {
        "train/1.npz": "train",
        "val/2.npz": "valid",
    }
    assert (found.read("train/1.npz"), found.ignored) == (files["train/1.npz"], 1)
    assert "'data' is int16 of shape (3,), not int16 of shape (2, 3)" in found.bad["train/0.npz"]
    assert "'more'" in found.bad["val/extra.npz"]
    assert "'data' needs pickle" in found.bad["val/pickle.npz"]
    assert found.bad["val/big.npz"].startswith("too_large")
    assert found.bad["val/cut.npz"].startswith("corrupt")


def test_arrays_beside_images_are_strays(tmp_path):
    assert detect_kind(write(tmp_path, {"a.npz": npz(), "a.jpg": JPEG})) == "folder"
