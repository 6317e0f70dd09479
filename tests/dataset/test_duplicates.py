import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import packline
from packline.core.pixel_settings import PixelSettings
from packline.dataset.duplicates import search
from packline.dataset.hashing import content_hash
from packline.imaging.render import render
from tests.support.commands import refused, succeeds
from tests.support.data import edit_lmdb, photo, stored


def again(data, *, shrink=1, quality=60):
    image, out = Image.open(io.BytesIO(data)), io.BytesIO()
    image.resize((image.width // shrink, image.height // shrink)).save(out, "JPEG", quality=quality)
    return out.getvalue()


def picture(seed):
    return photo(seed, (301, 203))


def described(data, settings):
    made = render(data, settings)
    return content_hash(data), made.width, made.height, made.thumbnail


@pytest.mark.parametrize(
    ("mode", "size"), [("none", 0), ("cover", 24), ("cover", 128), ("crop", 128), ("pad", 128)]
)
def test_near_copies_are_found_and_nothing_else(tmp_path, mode, size):
    files = [picture(seed) for seed in range(60)]
    files += [again(data, shrink=1 + number % 2) for number, data in enumerate(files[:20])]
    settings = PixelSettings(mode=mode, sizes=(size,) * bool(size))
    groups = search.group([described(data, settings) for data in files], tmp_path)
    assert groups.same_picture.tolist() == [*range(60), *range(20)]
    assert groups.same_file.tolist() == list(range(80))


def test_comparisons_grow_with_the_pictures_and_not_with_their_pairs(tmp_path, monkeypatch):
    compared, are_alike = [], search.are_alike
    monkeypatch.setattr(search, "are_alike", lambda *pair: compared.append(len(pair[0])) or are_alike(*pair))
    count, frame = 5000, np.random.default_rng(0).integers(0, 256, 192, np.uint8).tobytes()
    blanks = [(f"{number:032x}", 64, 64, bytes([number % 256]) * 192) for number in range(count)]
    frames = [(f"{count + number:032x}", 64, 64, frame) for number in range(count)]
    groups = search.group([*blanks, *frames, blanks[0]], tmp_path)
    assert groups.same_picture.tolist() == [*range(count), *[count] * count, 0]
    assert sum(compared) < 2 * count


def write(root, files):
    for name, data in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(data)
    return root


@pytest.fixture
def leaky(tmp_path):
    files = {f"train/{number}.jpg": picture(number) for number in range(5)}
    files |= {"train/5.jpg": picture(1), "val/a.jpg": again(picture(2), shrink=2), "val/b.jpg": picture(9)}
    return write(tmp_path / "photos", files)


def ids(out, split="train"):
    return sorted(record["id"].partition("/")[2] for record in packline.open(out, split=split))


def test_duplicates_are_reported_and_leaks_warned_of(server, leaky, tmp_path):
    pack = ("pack", leaky, "-o", tmp_path / "out", "--size", 32)
    report = succeeds(*pack)
    assert report["duplicates"] == [
        {"sources": ["train/2.jpg", "val/a.jpg"], "splits": ["train", "valid"], "kind": "near"},
        {"sources": ["train/1.jpg", "train/5.jpg"], "splits": ["train", "train"], "kind": "exact"},
    ]
    assert (report["dropped"], len(ids(tmp_path / "out"))) == (0, 6)
    assert "train/2.jpg in train and val/a.jpg in valid" in report["warnings"][0]
    for kept in (tmp_path / "out/.work/kept").iterdir():
        kept.write_bytes(b"damaged")
    assert succeeds(*pack, "--splits", "train")["duplicates"] == report["duplicates"]
    assert "split.duplicates was report" in refused(*pack, "--set", "split.duplicates=drop")


@pytest.mark.parametrize("format", ["lmdb", "webdataset"])
def test_dropping_follows_the_source_and_equals_a_fresh_pack(server, leaky, tmp_path, spy, format):
    out, options = tmp_path / "out", ("--size", 32, "--format", format, "--set", "split.duplicates=drop")

    def counts():
        report = succeeds("pack", leaky, "-o", out, *options, "--max-rejects", 0)
        assert (report["warnings"], report["rejected"]) == ([], [])
        assert report["found"] == report["processed"] + report["reused"] + report["dropped"]
        return report["processed"], report["dropped"], len(spy.take_decodes())

    assert counts() == (6, 2, 8)
    assert (ids(out), ids(out, "valid")) == (["0.jpg", "1.jpg", "3.jpg", "4.jpg"], ["a.jpg", "b.jpg"])

    # Train itself has not changed. It loses one picture to valid, and gets another back.
    (leaky / "val/a.jpg").rename(tmp_path / "a.jpg")
    shutil.copy(leaky / "train/3.jpg", leaky / "val/c.jpg")
    assert counts() == (2, 2, 2)
    assert ids(out) == ["0.jpg", "1.jpg", "2.jpg", "4.jpg"]
    if format != "lmdb":
        return

    write(leaky, {"train/6.jpg": again(picture(9)), "train/7.jpg": picture(7)})
    assert counts() == (1, 3, 2)
    edit_lmdb(out / "train", {"32-00000001": None})
    assert succeeds("repair", out)["dropped"] == 3
    succeeds("pack", leaky, "-o", tmp_path / "fresh", *options)
    assert stored(out) == stored(tmp_path / "fresh")


@pytest.mark.parametrize(("most", "listed"), [(7, 2), (6, 1), (2, 1)])
def test_the_report_names_only_so_many_copies_and_its_file_names_all(
    server, tmp_path, monkeypatch, most, listed
):
    monkeypatch.setattr("packline.report.duplicates.MOST_SOURCES", most)
    (source := tmp_path / "source").mkdir()
    names = [[f'a "{number}".jpg' for number in range(4)], [f"b é{number}.jpg" for number in range(3)]]
    for seed, group in enumerate(names):
        for name in group:
            (source / name).write_bytes(picture(seed))
    report = succeeds("pack", source, "-o", tmp_path / "out", "--size", 16)
    whole = [{"sources": group, "splits": ["train"] * len(group), "kind": "exact"} for group in names]
    assert report["duplicates"] == whole[:listed]
    if listed == 2:
        assert "duplicates_file" not in report
    else:
        assert report["duplicates_total"] == 2
        assert list(map(json.loads, Path(report["duplicates_file"]).read_text().splitlines())) == whole
