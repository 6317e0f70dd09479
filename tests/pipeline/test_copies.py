"""Where packline makes the split, the copies of a picture stay together."""

import io

import pytest
from PIL import Image

import packline
from tests.scenes.painting import encode
from tests.support.commands import refused, succeeds
from tests.support.data import photo, stored, write_photos
from tests.support.sources import write

pytestmark = pytest.mark.usefixtures("server")


def turned(number, turn):
    image = Image.open(io.BytesIO(photo(number, (96, 64))))
    return encode(image if turn is None else image.transpose(turn), "JPEG", quality=90)


def splits_of(output):
    return {record["id"]: split for split in ("train", "valid") for record in packline.open(output, split)}


def count_leaks(output, group_of):
    sides = {(group_of(id), split) for id, split in splits_of(output).items()}
    return len(sides) - len(dict(sides))


@pytest.mark.parametrize("valid", [0.3, 12])
def test_mirrored_and_turned_copies_share_a_split_and_a_new_one_joins_them(tmp_path, valid):
    turns = [None, *Image.Transpose]
    files = {
        f"{copy}/{number:02}.jpg": turned(number, turns[copy and number % 8])
        for number in range(24)
        for copy in (0, 1)
    }
    command = (
        "pack",
        write(tmp_path / "in", files),
        "-o",
        out := tmp_path / "out",
        "--valid",
        valid,
        "--size",
        32,
    )
    report = succeeds(*command)
    assert report["processed"] == 48 and 6 <= report["splits"]["valid"]["records"] <= 24
    assert isinstance(valid, float) or report["splits"]["valid"]["records"] == valid
    assert not count_leaks(out, lambda id: id[2:])
    before, content = splits_of(out), stored(out)
    assert succeeds(*command)["processed"] == 0 and stored(out) == content
    min((out / "index").glob("*.sqlite")).unlink()
    succeeds("repair", out)
    assert stored(out) == content

    write(
        tmp_path / "in",
        {f"2/{number:02}.jpg": turned(number, Image.Transpose.ROTATE_180) for number in range(24)},
    )
    assert succeeds(*command)["processed"] == 24
    assert before.items() <= splits_of(out).items() and not count_leaks(out, lambda id: id[2:])


def test_the_copies_in_an_augmented_store_share_a_split(tmp_path):
    crops = "augment={copies: 4, transforms: [RandomCrop: {height: 16, width: 16}]}"
    succeeds("pack", write_photos(tmp_path / "in", 20), "-o", tmp_path / "augmented", "--set", crops)
    report = succeeds("pack", tmp_path / "augmented", "-o", tmp_path / "out", "--valid", 0.3)
    assert report["splits"]["valid"]["records"] and not count_leaks(tmp_path / "out", lambda id: id[:4])


def test_a_split_far_from_its_share_says_why_and_a_key_gives_the_plain_split(tmp_path):
    command = (
        "pack",
        write(tmp_path / "in", {f"{at}.jpg": photo(0) for at in range(20)}),
        "--valid",
        0.4,
        "-o",
    )
    assert "since 20 copies stay together" in " ".join(succeeds(*command, tmp_path / "a")["warnings"])
    leak = succeeds(*command, tmp_path / "b", "--set", "split.group_copies=false")["warnings"][-1]
    assert leak.endswith("add --set split.duplicates=drop --overwrite.")


def test_a_group_moves_with_its_copy_and_may_not_be_in_two_own_splits(tmp_path):
    files = {
        f"p{at:02}/{turn}.jpg": photo(at // 2 if turn else 100 + at) for at in range(16) for turn in (0, 1)
    }
    succeeds(
        "pack",
        write(tmp_path / "in", files),
        "-o",
        tmp_path / "out",
        "--valid",
        0.5,
        "--set",
        "split.group=folder",
    )
    assert not count_leaks(tmp_path / "out", lambda id: int(id[1:3]) // 2)
    table = "file_name,split,patient\np00/0.jpg,train,ann\np00/1.jpg,valid,ann\np01/0.jpg,train,bo\n"
    source = write(tmp_path / "in", {"metadata.csv": table})
    assert "such as ann." in refused(
        "pack", source, "-o", tmp_path / "b", "--valid", 0.5, "--set", "split.group=patient"
    )
