"""Whatever happens between a kill and the next run, that run gives what a fresh pack gives."""

import base64
import json
import os
import pickle
import shutil

import pytest

from tests.support.commands import succeeds
from tests.support.runs import (
    TWO_WORKERS,
    cached_results,
    fresh_contents,
    long_source,
    mark,
    pack,
    sha1s,
    waiting_run,
)
from tests.support.specimens import read_output, write_photo
from tests.support.spying import WAITS


class Killed:
    """A run of five chunks that was killed in the third, with two serialized and two more resized."""

    def __init__(self, folder, spy, form):
        self.source, self.output = long_source(folder / "source", 50), folder / "out"
        self._spy, self._form, self._folder = spy, form, folder
        mark(self.source / "0025.jpg", WAITS)

        def is_ready():
            return [len(cached_results(self.output, task)) for task in ("serialize", "resize")] == [2, 4]

        with waiting_run(spy, pack(self.source, self.output, form, *TWO_WORKERS), is_ready):
            (self.stage,) = self.output.glob(".work/stages/*")
        spy.release()
        self._saved = self.output.rename(folder / "killed")
        self.expect_fresh()

    def expect_fresh(self, *flags):
        shutil.rmtree(self._folder / "fresh", ignore_errors=True)
        self._expected = fresh_contents(self.source, self._folder / "fresh", self._form, *flags)

    def rerun_after(self, harm, *flags):
        """The decodes of the next run."""
        shutil.rmtree(self.output, ignore_errors=True)
        shutil.copytree(self._saved, self.output)
        harm(self.stage)
        self._spy.take_decodes()
        succeeds(*pack(self.source, self.output, self._form, *flags))
        assert read_output(self.output) == self._expected, harm.__name__
        return self._spy.take_decodes()


def flip_middle(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def nothing(stage):
    pass


def garble_chunks(stage):
    *_, fourth, fifth = sorted(stage.glob("chunks/[0-9]*.rows"), key=lambda path: int(path.stem))
    flip_middle(fourth.with_suffix(".values"))
    fifth.unlink()


def cut_store(stage):
    file = min(stage.glob("store/[!.]*"))
    os.truncate(file, file.stat().st_size // 2)


def garble_index(stage):
    with (stage / "index.sqlite").open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096)


def lose_store_and_index(stage):
    shutil.rmtree(stage / "store")
    (stage / "index.sqlite").unlink()


@pytest.mark.parametrize(
    ("form", "harms"),
    [
        ("lmdb", [garble_chunks, cut_store, garble_index]),
        ("tfrecord", [garble_chunks, cut_store, lose_store_and_index]),
    ],
    ids=["lmdb", "tfrecord"],
)
def test_lost_or_damaged_work_is_done_again(tmp_path, server, spy, form, harms):
    killed = Killed(tmp_path, spy, form)
    for harm in harms:
        assert killed.rerun_after(harm)


class Trap:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_cached_results_never_stand_in_for_what_has_changed(tmp_path, server, spy):
    killed, sprung = Killed(tmp_path, spy, "lmdb"), tmp_path / "sprung"

    def spoil_results(stage):
        first, second, *_ = cached_results(killed.output, "resize")
        record = json.loads(first.read_text())
        record["metadata"]["serializer"] = {"type": "pickle"}
        record["result"] = base64.b64encode(pickle.dumps(Trap(sprung))).decode()
        first.write_text(json.dumps(record))
        os.truncate(second, 40)
        cached_results(killed.output, "serialize")[0].unlink()

    killed.rerun_after(spoil_results)
    assert not sprung.exists()

    edited = killed.source / "0002.jpg"
    write_photo(edited, 999)
    (killed.source / "0000.jpg").unlink()
    killed.expect_fresh()
    finished = [killed.source / f"{number:04}.jpg" for number in range(1, 20)]
    assert set(killed.rerun_after(nothing)) & set(sha1s(finished)) == set(sha1s([edited]))

    killed.expect_fresh("--quality", 50)
    assert len(killed.rerun_after(nothing, "--quality", 50)) == 49
