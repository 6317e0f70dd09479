import tarfile
from pathlib import Path

import numpy as np
import pytest

import packline
from packline.dataset.manifest import FORMAT_VERSION
from tests.stored.make import COUNT, pixels, write_source
from tests.support.commands import succeeds
from tests.support.data import edit_lmdb


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_outputs_of_each_version_open_verify_and_repair(server, tmp_path, version):
    with tarfile.open(Path(__file__).parent / f"v{version}.tar.xz") as archive:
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
