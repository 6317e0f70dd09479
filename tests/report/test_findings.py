import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

import packline
from packline.core.findings import EXPOSURE_FINDINGS
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import OBJECT_FIELDS, Schema
from packline.dataset.duplicates.labels import make_label_describer
from packline.dataset.index import IndexRow
from packline.imaging.render import render
from tests.support.commands import refused, succeeds
from tests.support.pictures import noise, photo, saved
from tests.support.sources import write


def page_of_text():
    page = Image.new("RGB", (300, 400), "white")
    for top in range(20, 380, 20):
        ImageDraw.Draw(page).text((10, top), "a page of black text on white paper, and more", "black")
    return page


@pytest.mark.parametrize("mode", ["cover", "pad"])
@pytest.mark.parametrize(
    ("image", "finding"),
    [
        (Image.new("RGB", (300, 200), "teal"), "blank"),
        (Image.new("RGBA", (300, 200)), "blank"),
        (photo(300, 200).point(lambda level: level // 7), "dark"),
        (photo(300, 200).point(lambda level: min(255, level + 140)), "blown_out"),
        (photo(300, 200), None),
        (noise(600, 600), None),
        (page_of_text(), None),
        (page_of_text().point(lambda level: 255 - level), None),
    ],
)
def test_exposure_goes_by_the_pictures_own_pixels(image, finding, mode):
    data = saved(image, "PNG" if image.mode == "RGBA" else "JPEG")
    flags = render(data, PixelSettings(mode=mode, sizes=(128,))).findings
    assert [name for name, flag in EXPOSURE_FINDINGS.items() if flags & flag] == [finding] * bool(finding)


def test_objects_conflict_by_class_and_in_the_very_same_picture_by_place():
    describe = make_label_describer(Schema(OBJECT_FIELDS))

    def labels(width, *objects):
        fields = {"classes": [name for name, _ in objects], "boxes": [[x, 0, 5, 5] for _, x in objects]}
        return describe(IndexRow(0, "", "", json.dumps(fields), *[None] * 8, width, 10, 0, 1, b""))

    first = labels(10, ("cat", 1), ("dog", 2))
    assert labels(10, ("dog", 2), ("cat", 1)) == first
    moved, resized = labels(10, ("cat", 1), ("dog", 4)), labels(20, ("cat", 2), ("dog", 4))
    assert (moved.picture, moved.shapes != first.shapes) == (first.picture, True)
    assert (resized.classes, resized.picture != first.picture) == (first.classes, True)
    assert labels(10, ("cat", 1)).classes != first.classes
    assert labels(10) == (None, None, None)


def test_a_pack_names_its_findings_and_dropping_picks_no_label_unasked(server, tmp_path):
    twin, others = photo(90, 80, 1), {f"cat/{n}.png": saved(photo(90, 80, n), "PNG") for n in range(2, 6)}
    files = {
        "cat/a.png": saved(twin, "PNG"),
        "dog/b.jpg": saved(twin, "JPEG"),
        "cat/same.png": others["cat/2.png"],
    }
    source = write(tmp_path / "in", files | others | {"dog/blank.png": saved(Image.new("L", (9, 9)), "PNG")})
    report = succeeds("pack", source, "-o", tmp_path / "all")
    assert report["findings"]["blank"] == {"total": 1, "examples": ["dog/blank.png"]}
    (pair,) = report["findings"]["label_conflicts"]["examples"]
    assert [(one["source"], one["classes"]) for one in pair] == [
        ("cat/a.png", ["cat"]),
        ("dog/b.jpg", ["dog"]),
    ]
    page = (tmp_path / "all/report.html").read_text().partition('id="findings"')[2].partition("<h2")[0]
    assert all(
        words in page for words in ("Copies whose labels differ", "dog/b.jpg", "Blank", "dog/blank.png")
    )

    drop = ("pack", source, "-o", tmp_path / "out", "--set", "split.duplicates=drop")
    assert "cat/a.png (cat) and dog/b.jpg (dog)" in refused(*drop)
    for choice, left in (("drop_all", []), ("keep_first", ["cat/a.png"])):
        succeeds(*drop, "--set", f"split.label_conflicts={choice}")
        assert [name for name in packline.table(tmp_path / "out")["id"].to_pylist() if name in files] == left
    (tmp_path / "wrong.txt").write_text("cat/a.png")
    succeeds(*drop, "--set", f"filter.exclude={tmp_path}/wrong.txt")
    assert np.isin(["dog/b.jpg", "cat/a.png"], packline.table(tmp_path / "out")["id"]).tolist() == [
        True,
        False,
    ]
