"""A second pack never changes what a label, a picture or a split means."""

import json
import os
import random
import shutil

import pytest
from PIL import Image

import packline
from tests.support.commands import cli, refused, succeeds
from tests.support.data import photo
from tests.support.sources import write

pytestmark = pytest.mark.usefixtures("server")


def pack(source, output, *more):
    return succeeds("pack", source, "-o", output, "--workers", 1, *more)


def bitmap(path, seed):
    """All have one size and one time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.frombytes("RGB", (8, 8), random.Random(seed).randbytes(192)).save(path, "BMP")
    os.utime(path, (1e9, 1e9))


def records(output, splits=("train", "valid")):
    """By its pixels, each record's split, and its id and class."""
    return {
        one["image"].tobytes(): (split, (one["id"], one.get("class"), one.get("label")))
        for split in splits
        for one in packline.open(output, split)
    }


def pets(root, *folders):
    return write(root, {f"{folder}/1.jpg": photo(seed) for seed, folder in enumerate(folders)})


def test_splits_never_disagree_on_a_label(tmp_path):
    source, output = pets(tmp_path / "in", "train/cat", "train/dog", "val/cat", "val/dog"), tmp_path / "out"
    pack(source, output)
    write(source, {"train/ant/1.jpg": photo(9)})
    for more in (("--splits", "train"), ()):
        outcome = cli("pack", source, "-o", output, *more)
        pairs = {own[1:] for _, own in records(output).values()}
        assert (
            outcome.status == 0 and len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}) == 3
        )
    assert dict(pairs) == {"ant": 0, "cat": 1, "dog": 2}
    assert "source.classes" in " ".join(outcome.report["warnings"])

    pack(source, output, "--set", "source.classes=[dog,cat,ant]")
    assert {own[1:] for _, own in records(output).values()} == {("dog", 0), ("cat", 1), ("ant", 2)}


def test_verify_finds_splits_that_disagree(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    pack(pets(tmp_path / "a", "train/cat", "val/cat"), first)
    pack(pets(tmp_path / "b", "train/ant", "val/cat", "train/cat"), second)
    manifests = [json.loads((output / "manifest.json").read_text()) for output in (first, second)]
    manifests[0]["stores"]["valid"] = manifests[1]["stores"]["valid"]
    (first / "manifest.json").write_text(json.dumps(manifests[0]))
    for name in ("valid", "index"):
        shutil.copytree(second / name, first / name, dirs_exist_ok=True)
    assert "cat" in refused("verify", first, status=1)


def test_files_that_move_down_by_one_give_the_right_pictures(tmp_path):
    source, output = tmp_path / "in", tmp_path / "out"
    for number in range(10):
        bitmap(source / f"{number}.bmp", number)
    pack(source, output)
    for number in range(3, 9):
        os.replace(source / f"{number + 1}.bmp", source / f"{number}.bmp")
    assert pack(source, output)["processed"] == 0
    assert [one["image"].tobytes() for one in packline.open(output)] == [
        Image.open(source / f"{number}.bmp").tobytes() for number in range(9)
    ]


def test_touched_and_copied_files_are_not_decoded_again(tmp_path, spy):
    source = pets(tmp_path / "in", "cat", "dog")
    pack(source, tmp_path / "out", "--size", 16)
    assert len(spy.take_decodes()) == 2
    copy = shutil.copytree(source, tmp_path / "disk", copy_function=shutil.copyfile)
    assert pack(copy, tmp_path / "out", "--size", 16)["reused"] == 2 and spy.take_decodes() == []


@pytest.mark.parametrize("seed", range(2))
def test_any_edits_give_a_fresh_packs_records_and_no_file_changes_side(tmp_path, seed):
    dice, source, output = random.Random(seed), tmp_path / "in", tmp_path / "out"

    def unused_name():
        return source / dice.choice(["cat", "dog", "eel"]) / f"{dice.getrandbits(40)}.bmp"

    def swap(one, other):
        os.replace(one, tmp_path / "held")
        os.replace(other, one)
        os.replace(tmp_path / "held", other)

    edits = [
        lambda one, other: bitmap(unused_name(), dice.random()),
        lambda one, other: one.unlink(),
        lambda one, other: one.touch(),
        lambda one, other: one.rename(one.with_name(unused_name().name)),
        lambda one, other: one.rename(unused_name().with_name(one.name)),
        swap,
    ]
    for number in range(40):
        bitmap(unused_name(), number)
    pack(source, output, "--valid", 0.4)
    for turn in range(3):
        before = records(output)
        for edit in dice.sample(edits * 3, 14):
            edit(*dice.sample(sorted(source.rglob("*.bmp")), 2))
        report = pack(source, output, "--valid", 0.4)
        pack(source, tmp_path / str(turn), "--valid", 0.4)
        after, fresh = records(output), records(tmp_path / str(turn))
        assert {key: own for key, (_, own) in after.items()} == {key: own for key, (_, own) in fresh.items()}
        assert all(after[key][0] == before[key][0] for key in after.keys() & before.keys())
        assert report["processed"] == len(after.keys() - before.keys())


def test_no_output_replaces_its_own_source(tmp_path):
    source, output = pets(tmp_path / "in", "cat", "dog"), tmp_path / "out"
    (tmp_path / "link").symlink_to(source)
    assert "source" in refused("pack", source, "-o", tmp_path / "link")
    pack(source, output)
    assert "source" in refused("pack", output / "train", "-o", output, "--size", 8, "--overwrite")
    assert packline.open(output)[0]["image"].shape[0] > 8


def test_a_table_that_is_packed_into_its_own_folder_still_grows(tmp_path):
    for count in (1, 2):
        rows = "".join(f"{number}.jpg,A cat\n" for number in range(count))
        write(tmp_path, {f"{count - 1}.jpg": photo(count), "metadata.csv": f"file_name,text\n{rows}"})
        assert pack(tmp_path, tmp_path)["found"] == count


def test_another_format_replaces_the_store(tmp_path):
    source, output = write(tmp_path / "in", {"1.jpg": photo(1)}), tmp_path / "out"
    pack(source, output, "--size", 32)
    pack(source, output, "--format", "virtex", "--size", 16, "--overwrite")
    assert min(packline.open(output)[0]["image"].shape[:2]) == 16


def test_one_splits_file_after_the_other(tmp_path):
    for seed, split in enumerate(("train", "valid")):
        text = json.dumps({"images": [{"id": 0, "file_name": "a.jpg"}], "annotations": []})
        write(tmp_path / split, {"_annotations.coco.json": text, "a.jpg": photo(seed)})
        pack(tmp_path / split / "_annotations.coco.json", tmp_path / "out")
    assert sorted(split for split, _ in records(tmp_path / "out").values()) == ["train", "valid"]


def test_repair_takes_run_settings_and_says_what_it_restored(tmp_path):
    pack(pets(tmp_path / "in", "cat", "dog"), tmp_path / "out", "--format", "folder")
    min((tmp_path / "out/train-img").glob("*.png")).unlink()
    assert "run keys only" in refused("repair", tmp_path / "out", "--set", "resize.size=8")
    report = succeeds("repair", tmp_path / "out", "--workers", 1, "--set", "run.image_seconds=30")
    assert report["restored"]["total"] == 1
