"""A real SIGKILL before each file operation of publishing."""

import itertools
import json
import os
import pickle
import re
import shutil
import signal
import sqlite3
import sys
from contextlib import closing

import pytest
import xxhash

import packline
from packline.dataset import publishing
from packline.dataset.output_folder import OutputFolder
from packline.workers.pool import Pool
from tests.support.commands import cli, succeeds
from tests.support.forking import Fork, command, forked
from tests.support.runs import fresh_contents, pack, verifies
from tests.support.specimens import read_output, write_photo, write_source

pytestmark = pytest.mark.usefixtures("server")

SPLIT = ("--valid", 0.4)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def run_up_to_publishing(pipe, arguments):
    def publish(output, staged):
        pipe.send(pickle.dumps(staged))
        die()

    publishing.publish = publish
    command(arguments)


def publish_and_die_before(step, output, staged, can_exchange):
    """True if publishing has fewer steps than that."""
    steps, exchange = itertools.count(), publishing.exchange

    def on_event(event, arguments):
        writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if (writes or event in ("os.rename", "os.link", "os.remove", "os.mkdir", "exchange")) and next(
            steps
        ) == step:
            die()

    def announced_exchange(*paths):
        sys.audit("exchange")
        return can_exchange and exchange(*paths)

    publishing.exchange = announced_exchange
    sys.addaudithook(on_event)
    publishing.publish(OutputFolder(output), pickle.loads(staged))
    return True


class Publishing:
    """An output whose run was killed just as it was about to publish."""

    def __init__(self, folder, form, is_repack):
        self.source, self.output = write_source(folder / "source", 10), folder / "out"
        self.command = pack(self.source, self.output, form, *SPLIT)
        self.old = {}
        if is_repack:
            self.old = fresh_contents(self.source, self.output, form, *SPLIT)
            for number in range(0, 16, 2):
                write_photo(self.source / f"{number:04}.jpg", 100 + number)
        self.new = fresh_contents(self.source, folder / "fresh", form, *SPLIT)
        (self._staged,) = Fork(run_up_to_publishing, self.command).messages()
        self._ready = self.output.rename(folder / "ready")

    def kills(self, can_exchange=True):
        """Leaves the output as each kill does, in turn."""
        for step in itertools.count():
            shutil.rmtree(self.output, ignore_errors=True)
            shutil.copytree(self._ready, self.output)
            if forked(publish_and_die_before, step, self.output, self._staged, can_exchange):
                return
            yield step

    def kill_when(self, condition):
        next(step for step in self.kills() if condition())

    def is_pending(self):
        return bool(OutputFolder(self.output).manifest().pending)


@pytest.mark.parametrize(
    ("form", "is_repack", "can_exchange"),
    [("tfrecord", False, True), ("lmdb", True, True), ("virtex", True, False)],
    ids=["first pack", "repack", "repack without exchange"],
)
def test_a_kill_at_each_step_leaves_old_or_new_stores_and_is_finished(
    tmp_path, form, is_repack, can_exchange
):
    case, rerun = Publishing(tmp_path, form, is_repack), set()
    with closing(Pool(1)) as workers:
        for step in case.kills(can_exchange):
            found, output = read_output(case.output), OutputFolder(case.output)
            for name, new in case.new.items():
                assert found.get(name) in (case.old.get(name), new, new if can_exchange else None), step
                # packline's reader checks each value against the index, so it must pick the right one.
                assert name not in found or list(packline.open(case.output / name))
            ages = [(name, contents == case.new[name]) for name, contents in found.items()]
            state = (case.is_pending(), *ages)
            if state not in rerun:
                rerun.add(state)
                assert succeeds(*case.command)["processed"] == 0
                assert not any(output.stages.iterdir())
                assert len(os.listdir(case.output / "index")) == 2 + 2 * is_repack
            elif case.is_pending():
                # The first thing that the command does, and far quicker than all of it.
                publishing.finish_pending(output, workers)
            elif found != case.new:
                continue
            assert read_output(case.output) == case.new, step
            assert verifies(workers, case.output), step
    assert len(rerun) == (5 if can_exchange else 7)


def test_half_done_publishing_survives_what_people_do_next(tmp_path):
    case = Publishing(tmp_path, "lmdb", is_repack=True)

    def is_half_done():
        return read_output(case.output)["valid"] == case.new["valid"]

    case.kill_when(is_half_done)
    assert "the next pack finishes it" in cli("scan", case.output).report["error"]
    (case.output / "train/notes.txt").write_text("mine")
    copy = shutil.copytree(case.output, tmp_path / "copy")
    assert succeeds(*pack(case.source, copy, "lmdb", *SPLIT))["processed"] == 0
    assert (copy / "train/notes.txt").read_text() == "mine"

    (case.output / "train/notes.txt").unlink()
    shutil.rmtree(case.output / ".work")
    succeeds(*case.command)
    assert read_output(case.output) == case.new


def test_the_stage_is_synced_before_it_gets_its_name(tmp_path):
    """Watches the calls of every process. LMDB and SQLite sync their own files as they commit."""
    site, log = tmp_path / "site", tmp_path / "log"
    site.mkdir()
    (site / "sitecustomize.py").write_text(
        f"from tests.support.sync_log import install; install({str(log)!r})"
    )
    source, output = write_source(tmp_path / "source", 12), tmp_path / "out"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join([str(site), *sys.path]))
        assert forked(logged_command, str(log), pack(source, output, "tfrecord"))["ok"]
    events = log.read_text().splitlines()

    def at(kind, path):
        return [place for place, event in enumerate(events) if event == f"{kind} {path.stat().st_ino}"]

    (named,) = at("rename", output / "train")
    files = [output / "train", *(output / "train").iterdir()]
    assert len(files) == 5
    assert all(min(at("sync", path)) < named for path in files)
    committed = at("rename", output / "manifest.json")[-1]
    assert named < at("sync", output / "manifest.json")[0] < committed < at("sync", output)[-1]
    assert any(named < place < committed for place in at("sync", output))


def logged_command(log, arguments):
    from tests.support.sync_log import install

    install(log)
    return command(arguments)


@pytest.mark.parametrize("form", ["tfrecord", "webdataset"])
def test_the_index_says_where_each_record_lies_in_its_shard(server, tmp_path, form):
    succeeds(*pack(write_source(tmp_path / "source", 7), tmp_path / "out", form))
    (index,) = (tmp_path / "out/index").iterdir()
    with closing(sqlite3.connect(index)) as db:
        shards = db.execute("SELECT name, records, size, checksum FROM shards").fetchall()
        spans = db.execute("SELECT keys, offset, length, id FROM records").fetchall()
    files = {path.name: path.read_bytes() for path in sorted((tmp_path / "out/train").glob("train-*"))}
    assert shards == [
        (name, count, len(data), xxhash.xxh3_128_hexdigest(data))
        for (name, data), count in zip(files.items(), (5, 2), strict=True)
    ]
    for keys, offset, length, id in spans:
        span = files[json.loads(keys)[0].partition(":")[0]][offset : offset + length]
        assert re.findall(rb"[0-9]{4}\.jpg", span)[-1].decode() == json.loads(id)
        assert len(re.findall(rb"picture [0-9]", span)) == (1 if form == "tfrecord" else 2)
