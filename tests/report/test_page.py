import io
import shutil

import numpy as np
import pytest
from PIL import Image, ImageColor

from packline.core.findings import EXPOSURE_FINDINGS
from packline.core.messages import shorten_text
from packline.report import thumbnails
from packline.report.colours import ClassColours
from packline.report.html import render_page
from packline.report.tallies import Tally
from packline.report.thumbnails import count_thumbnails
from tests.support.browser import browsing
from tests.support.commands import refused, succeeds
from tests.support.data import edit_lmdb, photo, pixels_of, write_photos
from tests.support.pictures import saved
from tests.support.scenes import box_of, red, write_coco
from tests.support.sources import write

HOSTILE = "<script>document.title = 'ran'</script><img src='/x.png'>"


def test_in_a_browser_boxes_lie_on_their_objects_and_text_stays_text(server, tmp_path):
    source = write_coco(tmp_path / "coco", {"train": [1, 2], "val": [3]}, HOSTILE)
    shutil.copy(source / "train2017/1.png", source / "val2017/3.png")
    (source / "train2017/2.png").write_bytes(b"<html>")
    with browsing("file://") as page:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        for mode in ("cover", "pad"):
            options = ("--size", 100, "--resize", mode, "--set", "source.masks=false")
            succeeds("pack", source, "-o", tmp_path / mode, *options)
            page.goto((tmp_path / mode / "report.html").as_uri())
            assert page.locator("h1").inner_text() == "Complete, but the splits leak"
            assert HOSTILE in page.locator("figcaption").first.inner_text()
            assert page.locator("script").count() == 0
            titles = [title.split()[0] for title in page.locator("h2").all_inner_texts()]
            assert titles == ["train", "valid", "Source", "Balance", "Rejects", "Duplicates", "Where"]
            assert "an HTML page" in page.locator("details").inner_text()

            picture = page.locator(".picture").first
            frame, box = picture.bounding_box(), picture.locator(".box", has_text="ell").bounding_box()
            picture.evaluate("node => node.querySelectorAll('.box').forEach(box => box.remove())")
            drawn = [box["x"] - frame["x"], box["y"] - frame["y"], box["width"], box["height"]]
            assert np.allclose(drawn, box_of(red(pixels_of(picture.screenshot()))), atol=3)
    assert [url for url in asked if not url.startswith("data:")] == [
        (tmp_path / mode / "report.html").as_uri() for mode in ("cover", "pad")
    ]


def test_anyones_store_gets_a_page_that_shows_its_holes(tmp_path):
    edit_lmdb(tmp_path / "store", {"64-00000000": photo(0), "64-00000002": photo(2), "length": b"3"})
    succeeds("inspect", tmp_path / "store", "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert page.count("data:image/jpeg") == 2
    assert all(words in page for words in ("Incomplete", "64-00000001", "cannot be read"))
    assert "ends in .html" in refused("inspect", tmp_path / "store", "--html", tmp_path / "store/data.mdb")


def test_a_stopped_pack_has_a_page_and_anothers_page_is_left(server, tmp_path):
    source, page = write_photos(tmp_path / "photos", 2), tmp_path / "out/report.html"
    (source / "bad.jpg").touch()
    refused("pack", source, "-o", page.parent, "--max-rejects", 0, status=1)
    assert all(words in page.read_text() for words in ("Nothing is published", "bad.jpg", "empty"))
    page.write_text("my own")
    assert "packline did not write it" in refused("pack", source, "-o", page.parent)
    assert page.read_text() == "my own"


@pytest.mark.parametrize("sheets", [4, 8])
def test_the_fullest_page_is_under_five_megabytes(sheets):
    noise, words = io.BytesIO(), "<>" * 5000
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (256, 256, 3), np.uint8)).save(noise, "PNG")
    bare = thumbnails.draw_image(words, noise.getvalue())
    place = thumbnails.to_percentages(bare, [1.1, 1.1, 99.1, 99.1])
    boxes = [{"at": place, "name": shorten_text(words, 24), "colour": "#ffffff"}] * 40
    large = thumbnails.draw_image(words, noise.getvalue(), limits=thumbnails.SHEET)
    thumbnail, tally = large | {"text": shorten_text(words), "boxes": boxes}, Tally()
    tally.add_classes(range(100_000))
    summary = {
        "sheet": [thumbnail] * count_thumbnails(sheets),
        "pairs": [(bare, thumbnail)] * 3,
        "sampled": False,
        "records": 10**6,
        "findings": dict.fromkeys(EXPOSURE_FINDINGS, [bare] * 4),
        "filtered": {
            str(by): {"threshold": 1, "bins": {}, "thumbnails": [bare] * (8 if by < 3 else 4)}
            for by in range(6)
        },
        **tally.counts(),
    }
    group = {"exact": True, "leaks": True, "count": 10**6, "thumbnails": [bare] * 4}
    report = {
        "ok": True,
        "output": "out",
        "splits": {str(number): {"records": 10**6} for number in range(sheets)},
        "warnings": [words] * 1000,
        "rejected": [
            {"source": words, "reason": str(number % 12), "detail": words} for number in range(1000)
        ],
    }
    duplicates, reasons = (
        {
            "groups": [group] * 12,
            "total": 10**6,
            "leaks": 1,
            "conflicts": [[thumbnail] * 2] * 4,
            "conflicts_total": 4,
        },
        dict.fromkeys(map(str, range(12)), 999),
    )
    page = render_page(report, dict.fromkeys(report["splits"], summary), duplicates, reasons, {})
    assert 3e6 < len(page) < 5e6


def test_on_a_phone_the_page_fits_and_shows_masks_points_and_what_a_split_lacks(server, tmp_path):
    files = {"data.yaml": "train: images/train\nval: images/val\nnames: [cat, dog]\nkpt_shape: [1, 3]"}
    for seed, (name, label) in enumerate((("train/a", 0), ("train/b", 1), ("val/c", 0))):
        files |= {f"images/{name}.jpg": photo(seed), f"labels/{name}.txt": f"{label} .5 .5 .9 .9 .25 .75 2"}
    succeeds("pack", write(tmp_path / "yolo", files), "-o", tmp_path / "points")
    grey, halves = Image.new("RGB", (64, 64), "grey"), Image.fromarray(np.uint8([[0, 1]])).resize((64, 64), 0)
    pictures = {"images/a.png": grey, "masks/a.png": halves, "small/a.png": grey.reduce(2)}
    source = write(tmp_path / "parts", {name: saved(one, "PNG") for name, one in pictures.items()})
    parts = "source.parts={image: 'images/{id}.png', mask: 'masks/{id}.png', lq: 'small/{id}.png'}"
    succeeds("pack", source, "-o", tmp_path / "masks", "--set", parts)
    with browsing("file://") as page:
        page.set_viewport_size({"width": 375, "height": 700})
        page.goto((tmp_path / "points/report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert all(page.locator(link.get_attribute("href")).count() for link in page.locator("nav a").all())
        pixels = pixels_of(page.locator(".picture").first.screenshot()).astype(int)
        row, column = (round(edge * share) for edge, share in zip(pixels.shape, (0.75, 0.25), strict=False))
        assert np.abs(pixels[row, column] - ImageColor.getrgb(ClassColours([(0, "cat")])["cat"])).max() < 60
        assert page.locator(".classes").first.inner_text().split() == ["cat", "dog"]
        assert "valid lacks 1 of the classes: dog" in (text := page.inner_text("body"))
        assert "Objects by size" in text and "See report.html" not in text

        page.goto((tmp_path / "masks/report.html").as_uri())
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert "lq · 32×32" in page.inner_text(".pair")
        pixels = pixels_of(page.locator(".picture").first.screenshot())
        assert np.ptp(pixels[20, 20]) < 6 < np.ptp(pixels[20, -20])


def test_the_page_tells_the_stores_state_from_the_last_runs_outcome(server, tmp_path):
    source, output = write(tmp_path / "in", {"1.jpg": photo(1)}), tmp_path / "out"
    succeeds("pack", source, "-o", output)
    write(source, {f"{number}.jpg": b"broken" for number in range(2, 9)})
    refused("pack", source, "-o", output, status=1)
    text = (output / "report.html").read_text()
    assert "<h1>Complete" in text and "The last run failed on" in text
    assert "still published" in text and "1.jpg · 48×36" in text and "data:image/jpeg" in text
