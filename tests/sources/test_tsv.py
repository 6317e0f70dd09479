import base64

import pytest

from packline.core.errors import Rejected, UsageError
from packline.core.items import Text
from packline.sources.detection import detect_kind
from tests.support.sources import json_lines, listed, write

IMAGE = bytes(range(192, 256))
STANDARD = base64.b64encode(IMAGE).decode()
URL_SAFE = base64.urlsafe_b64encode(IMAGE).decode().rstrip("=")
IMAGES = f"7\t{STANDARD}\n007\t{URL_SAFE}\n08\t{STANDARD}\n"
TEXTS = json_lines(
    {"text_id": 2, "text": "猫", "image_ids": [7, 8]},
    {"text_id": "01", "text": "b", "image_ids": ["007", "7"]},
)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize(
    "images", [IMAGES, IMAGES.replace("\t", ";"), f"My export\nImage ID\tImage\n{IMAGES}"], ids=range(3)
)
def test_ids_stay_what_they_were_however_the_files_are_saved(tmp_path, encoding, images):
    files = {"val_imgs.tsv": images, "val_texts.jsonl": TEXTS}
    write(tmp_path, {name: text.replace("\n", "\r\n\r\n").encode(encoding) for name, text in files.items()})
    found = listed(detect_kind(tmp_path), tmp_path)
    assert found.fields == {
        7: {"captions": ["猫", "b"], "text_ids": [2, "01"]},
        "007": {"captions": ["b"], "text_ids": ["01"]},
        "08": {"captions": ["猫"], "text_ids": [2]},
    }
    assert found.of(Text) == [Text("valid", 2, "猫", (7, 8)), Text("valid", "01", "b", ("007", "7"))]
    assert ([found.read(id) for id in found.good], found.bad) == ([IMAGE] * 3, {})


def test_one_file_is_one_split_and_test_texts_name_no_images(tmp_path):
    texts = json_lines({"text_id": 1, "text": "a", "image_ids": []})
    write(tmp_path, {"test_imgs.tsv": IMAGES, "test_texts.jsonl": texts, "Extra Set_imgs.tsv": IMAGES})
    assert listed("tsv", tmp_path / "test_imgs.tsv").of(Text) == [Text("test", 1, "a", ())]
    item = listed(detect_kind(tmp_path / "Extra Set_imgs.tsv"), tmp_path / "Extra Set_imgs.tsv").good[7]
    assert (item.split, item.fields) == ("extra_set", {})


def test_bad_lines_are_rejected_by_number(tmp_path):
    images = f"01\t{STANDARD}\n001\t{STANDARD}\nno tab\n4\t\n5\t<html>\n6\t{'A' * 400}\n7\t{STANDARD[:41]}"
    texts = (
        json_lines({"text_id": 1, "text": "a", "image_ids": [1, 99, 5]}, {"text": "b"}) + '{"text_id": 3, "te'
    )
    found = listed(
        "tsv", write(tmp_path, {"train_imgs.tsv": images, "train_texts.jsonl": texts}), max_bytes=300
    )
    assert list(found.good) == ["01", "001"]
    assert found.bad == {
        1: "missing: line 1 of train_texts.jsonl names this image, which could be 001 or 01",
        99: "missing: line 1 of train_texts.jsonl names this image, which is not in the TSV",
        "train_texts.jsonl:2": 'malformed: line 2 of train_texts.jsonl needs a "text_id" and a "text"',
        "train_texts.jsonl:3": "malformed: line 3 of train_texts.jsonl is cut off or is not valid JSON",
        "train_imgs.tsv:3": "malformed: line 3 of train_imgs.tsv is not an id, a tab and base64",
        4: "empty: line 4 of train_imgs.tsv has no image",
        5: "malformed: line 5 of train_imgs.tsv is cut off or is not base64",
        "train_imgs.tsv:6": "too_large: line 6 of train_imgs.tsv is too long: raise source.max_bytes",
        7: "malformed: line 7 of train_imgs.tsv is cut off or is not base64",
    }


def test_a_fingerprint_follows_the_image_and_is_checked_on_reading(tmp_path):
    before = listed("tsv", write(tmp_path, {"train_imgs.tsv": IMAGES}))
    after = listed("tsv", write(tmp_path, {"train_imgs.tsv": f"1\tAAAA\n{IMAGES}"}))
    assert before.good[7].fingerprint == after.good[7].fingerprint
    with pytest.raises(Rejected, match="has changed"):
        before.read(7)


def test_two_files_for_one_split_are_refused(tmp_path):
    with pytest.raises(UsageError, match="both the valid split"):
        listed("tsv", write(tmp_path, {"val_imgs.tsv": IMAGES, "valid_imgs.tsv": IMAGES}))
