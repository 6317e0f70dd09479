"""Packing again, after the source has changed."""

import os
import random
import shutil
from collections import namedtuple

import pytest

import packline
from tests.support.commands import refused, succeeds
from tests.support.runs import fresh_contents, long_source, mark, pack, sha1s, waiting_run
from tests.support.specimens import files_of, read_output, stores_in, write_photo, write_source
from tests.support.spying import WAITS

pytestmark = pytest.mark.usefixtures("server")


def identities(output):
    files = [*output.glob("index/*"), *(file for store in stores_in(output) for file in files_of(store))]
    return {file: (file.stat().st_ino, file.stat().st_mtime_ns) for file in files}


def splits_of(output):
    return {record["id"]: split for split in ("train", "valid") for record in packline.open(output, split)}


def ids_and_pixels(reader):
    return [(record["id"], record["image"].tobytes()) for record in reader]


def change_at_random(source, dice):
    """Add, edit, spoil and remove pictures, edit captions, and bring new classes. Returns what needs decoding."""
    written = set()
    for _ in range(dice.randint(3, 6)):
        path, seed = dice.choice(sorted(source.rglob("*.jpg"))), dice.getrandbits(32)
        match dice.choice(["add", "add", "edit", "spoil", "remove", "caption"]):
            case "add":
                written.add(path := source / dice.choice("abcdef") / f"{seed}.jpg")
                write_photo(path, seed)
            case "edit":
                written.add(path)
                write_photo(path, seed)
            case "spoil":
                written.add(path)
                path.write_text(f"<html>{seed}")
            case "remove":
                path.unlink()
            case "caption":
                path.with_suffix(".txt").write_text(f"caption {seed}")
    return [path for path in written if path.exists()]


@pytest.mark.parametrize("form", ["lmdb", "tfrecord", "folder", "virtex", "cn-clip"])
def test_any_changes_give_a_fresh_packs_records_for_the_least_work(tmp_path, spy, form):
    dice, source, output = random.Random(form), tmp_path / "source", tmp_path / "out"
    for number in range(20):
        write_photo(source / "bd"[number % 2] / f"{number}.jpg", number)
    flags = ("--valid", 0.3, "--max-rejects", "100%")
    succeeds(*pack(source, output, form, *flags))
    for turn in range(int(os.environ.get("GROWTH_TURNS", 2 if form == "lmdb" else 1))):
        splits, old_reader = splits_of(output), packline.open(output)
        old_records = ids_and_pixels(packline.open(output))
        changed = change_at_random(source, dice)
        if dice.random() < 0.5:
            shutil.rmtree(output / ".work")
        spy.take_decodes()

        succeeds(*pack(source, output, form, *flags))

        assert sorted(spy.take_decodes()) == sha1s(changed)
        assert read_output(output) == fresh_contents(source, tmp_path / f"fresh{turn}", form, *flags)
        assert all(splits.get(item, split) == split for item, split in splits_of(output).items())
        assert ids_and_pixels(old_reader) == old_records
        del old_reader

    before = identities(output)
    spy.take_decodes()
    assert succeeds(*pack(source, output, form, *flags))["processed"] == 0
    assert (identities(output), spy.take_decodes()) == (before, [])
    assert not any(output.glob(".work/stages/*"))


def test_a_repack_that_would_do_harm_is_refused_and_changes_nothing(tmp_path, monkeypatch):
    source, output = write_source(tmp_path / "source", 10), tmp_path / "out"
    command = pack(source, output, "lmdb", "--valid", 3)
    succeeds(*command)
    before = identities(output)

    write_photo(source / "later.jpg", 99)
    assert "would change split" in refused(*command)
    (source / "later.jpg").unlink()

    write_photo(source / "0000.jpg", 99)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda path: namedtuple("Usage", "free")(1000))
        assert "The disk is too full" in refused(*command)

    for number in range(6):
        (source / f"{number:04}.jpg").unlink()
    assert "would lose 6 of its 7 records" in refused(*command)
    assert identities(output) == before
    assert succeeds(*command, "--overwrite")["splits"]["train"]["records"] == 1


@pytest.mark.parametrize("form", ["lmdb", "tfrecord"])
def test_work_done_before_too_many_rejects_is_not_done_again(tmp_path, spy, form):
    source, output = long_source(tmp_path / "source", 60), tmp_path / "out"
    bad = [source / "0003-bad.jpg", source / "0015-bad.jpg"]
    for path in bad:
        path.write_text("<html>")
    assert "max_rejects allows 1" in refused(*pack(source, output, form), status=1)
    assert not read_output(output)
    finished = set(spy.take_decodes()) - set(sha1s(bad))
    for path in bad:
        path.unlink()
    assert succeeds(*pack(source, output, form))["reused"] == len(finished) >= 20
    assert sorted([*finished, *spy.take_decodes()]) == sha1s(source.glob("*.jpg"))


@pytest.mark.parametrize("form", ["tfrecord", "webdataset", "folder"])
def test_a_repack_deletes_the_store_that_it_copied_from(tmp_path, form):
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    succeeds(*pack(source, output, form))
    write_photo(source / "new.jpg", 99)
    assert succeeds(*pack(source, output, form))["reused"] == 6
    assert not any(output.glob(".work/stages/*"))


def test_a_file_that_could_not_be_read_is_tried_again_though_it_looks_unchanged(tmp_path, spy):
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    command = pack(source, output, "lmdb", "--max-rejects", 2)
    mark(source / "0000.jpg", WAITS)
    away = [source / "0002.jpg", source / "0004.jpg"]
    with waiting_run(spy, command) as run:
        for path in away:
            path.rename(tmp_path / path.name)
        # Unlike a file after `chmod`, a folder cannot be read by root either.
        away[1].mkdir()
        spy.release()
        (report,) = run.messages()
    assert [reject["reason"] for reject in report["rejected"]] == ["missing", "missing"]
    away[1].rmdir()
    for path in away:
        (tmp_path / path.name).rename(path)
    spy.take_decodes()
    assert succeeds(*command)["splits"]["train"]["records"] == 6
    assert sorted(spy.take_decodes()) == sha1s(away)


@pytest.mark.parametrize(("form", "stays"), [("lmdb", True), ("folder", False)])
def test_other_peoples_files_survive(tmp_path, form, stays):
    source, output = write_source(tmp_path / "source", 4), tmp_path / "out"
    succeeds(*pack(source, output, form))
    (store,) = stores_in(output)
    beside, inside = (
        [output / "notes.txt", output / "index/mine.sqlite"],
        [store / "a.png", store / "b/c.txt"],
    )
    for path in beside + inside:
        path.parent.mkdir(exist_ok=True)
        path.write_text(path.name)
    report = succeeds(*pack(source, output, form, "--resize", "pad", "--overwrite"))
    if not stays:
        assert sum("was moved to" in warning for warning in report["warnings"]) == 2
        inside = [next(output.glob(f"displaced/*/{path.relative_to(store)}")) for path in inside]
    assert all(path.read_text() == path.name for path in beside + inside)
