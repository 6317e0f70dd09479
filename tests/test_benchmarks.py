import itertools
import json
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import lmdb
import numpy as np
import pytest
from PIL import JpegImagePlugin

from tests.support.pictures import opened, photo, value_of
from tests.support.psnr import psnr


def run(module, *arguments):
    command = [sys.executable, "-m", f"benchmarks.{module}", *map(str, arguments)]
    return subprocess.check_output(command, cwd=Path(__file__).parent.parent, text=True)


def contents(folder):
    return [path.read_bytes() for path in sorted(folder.iterdir())]


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    folder.mkdir()
    photo(120, 90, seed=1).save(folder / "a.jpg", quality=96, subsampling=0)
    photo(81, 130, seed=2).save(folder / "b.jpg", quality=70, subsampling=2)
    return folder


def test_grown_pictures_are_distinct_and_like_their_originals(photos, tmp_path):
    run("grow", photos, tmp_path / "grown", "--count", 40)
    grown = [opened(data) for data in contents(tmp_path / "grown")]
    assert len(grown) == 40
    for picture, original in zip(grown, itertools.cycle(map(opened, contents(photos))), strict=False):
        assert (picture.size, picture.quantization) == (original.size, original.quantization)
        assert JpegImagePlugin.get_sampling(picture) == JpegImagePlugin.get_sampling(original)
    thumbnails = [np.asarray(picture.resize((16, 16))) for picture in grown]
    assert max(psnr(*pair) for pair in itertools.combinations(thumbnails, 2)) < 30


def test_growing_further_reuses_what_is_there(photos, tmp_path):
    run("grow", photos, tmp_path / "twice", "--count", 3)
    assert "2 pictures made, 3 already there" in run("grow", photos, tmp_path / "twice", "--count", 5)
    run("grow", photos, tmp_path / "once", "--count", 5)
    assert contents(tmp_path / "twice") == contents(tmp_path / "once")


def test_the_plain_script_does_the_same_work_as_the_exact_path(photos, tmp_path):
    run("peers.plain_script", photos, tmp_path / "store", "--size", 32, "--codec", "webp", "--quality", 90)
    first, second = (
        value_of(data, mode="cover", sizes=(32,), codec="webp", quality=90, exact=True)
        for data in contents(photos)
    )
    with lmdb.open(str(tmp_path / "store"), readonly=True) as store, store.begin() as transaction:
        assert dict(transaction.cursor()) == {b"32-00000000": first, b"32-00000001": second, b"length": b"2"}


def test_the_chart_gives_each_median_against_the_fastest_peers(tmp_path):
    seconds = {"packline": [1, 2, 9], "plain script": [8, 8, 8], "img2dataset": [4, 5, 5], "the floor": [1]}
    (tmp_path / "times").write_text(json.dumps({"work": "a <b>", "count": 100, "seconds": seconds}))
    run("chart", tmp_path / "times", tmp_path / "chart.svg")
    assert [text.text for text in ElementTree.parse(tmp_path / "chart.svg").findall("{*}text")] == [
        "a <b>",
        *("packline", "50 a second, 2.50×"),
        *("the floor", "100 a second"),
        *("img2dataset", "20 a second"),
        *("plain script", "12.5 a second"),
    ]


def test_the_floor_times_every_step(photos):
    steps = dict(line.removesuffix(" ms").rsplit(maxsplit=1) for line in run("floor", photos).splitlines())
    assert {"decode", "resize", "encode jpeg", "encode webp", "encode png"} < steps.keys()
    assert float(steps["encode webp"]) > 0
