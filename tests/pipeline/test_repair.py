"""Repair, when the source is not as it was."""

import os
import shutil

from tests.support.commands import cli, refused, succeeds
from tests.support.data import edit_lmdb
from tests.support.runs import fresh_contents, pack, sha1s
from tests.support.specimens import read_output, write_photo, write_source


def test_repair_takes_only_the_source_that_was_packed(tmp_path, server, spy):
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    whole = fresh_contents(source, output)
    # A copy has the same bytes and new times.
    moved = shutil.copytree(source, tmp_path / "moved", copy_function=shutil.copy)
    edit_lmdb(output / "train", {"32-00000001": None, "16-00000003": b"junk", "fields-00000004": None})
    damaged = read_output(output)
    found = cli("verify", output).report["splits"]["train"]
    assert (found["missing"], found["damaged"]) == (["32-00000001", "fields-00000004"], ["16-00000003"])

    (source / "0001.jpg").unlink()
    write_photo(source / "0003.jpg", 99)
    assert "0001.jpg is gone, 0003.jpg has changed" in refused("repair", output, status=1)
    shutil.rmtree(source)
    assert "is gone, so it cannot be repaired" in refused("repair", output, status=1)
    assert read_output(output) == damaged

    # Records that are whole do not need their source, and a new file is no business of repair's.
    (moved / "0000.jpg").unlink()
    write_photo(moved / "0005.jpg", 98)
    write_photo(moved / "new.jpg", 97)
    spy.take_decodes()
    succeeds("repair", output, "--source", moved)
    assert read_output(output) == whole
    assert sorted(spy.take_decodes()) == sha1s([moved / "0001.jpg", moved / "0003.jpg"])

    succeeds(*pack(moved, output))
    assert read_output(output) == fresh_contents(moved, tmp_path / "fresh")


def test_one_store_beyond_repair_does_not_hold_up_the_others(tmp_path, server):
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    whole = fresh_contents(source, output, "lmdb", "--valid", 1)
    shutil.rmtree(source)
    edit_lmdb(output / "train", {"length": None})
    (index,) = [path for path in output.glob("index/*") if b"0005.jpg" in path.read_bytes()]
    os.truncate(index, 100)
    assert "valid is gone, so it cannot be repaired" in refused("repair", output, status=1)
    assert read_output(output) == whole
