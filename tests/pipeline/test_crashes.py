"""Interrupts, kills, dying workers and a full disk."""

import os
import resource
import signal

import pytest

import packline
from tests.support.commands import refused, start, succeeds
from tests.support.forking import command, forked
from tests.support.processes import all_end, descendants, parents, prefect_free_env, wait_for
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
from tests.support.specimens import read_output, write_source
from tests.support.spying import CRASHES, HANGS, WAITS


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_stops_a_busy_run_and_says_how_to_go_on(tmp_path, server, spy, number):
    source, output = long_source(tmp_path / "source"), tmp_path / "out"
    mark(source / "0025.jpg", WAITS)
    # A shell makes its background jobs ignore SIGINT, and the suite may be one.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    run = start(*pack(source, output, "lmdb", *TWO_WORKERS), start_new_session=True)
    signal.signal(signal.SIGINT, before)
    try:
        wait_for(lambda: spy.waiting_workers() and len(cached_results(output, "resize")) >= 2)
        children = descendants(run.pid)
        os.killpg(run.pid, number)
        # The worker would wait for two minutes.
        _, said = run.communicate(timeout=60)
    finally:
        run.kill()
    assert (run.returncode, said) == (
        130,
        "Read as folder: 30 train; no classes; 2 fields (image, captions).\n"
        "Interrupted. Finished work is kept: run the same command again to go on.\n",
    )
    assert all_end(children)
    assert not read_output(output)
    spy.release()
    report = succeeds(*pack(source, output))
    assert (report["reused"], report["processed"]) == (20, 10)


def test_no_worker_or_private_server_outlives_a_killed_run(tmp_path, spy):
    source = write_source(tmp_path / "source", 2)
    mark(source / "0001.jpg", WAITS)
    run = start(*pack(source, tmp_path / "out"), env=prefect_free_env(tmp_path / "home"))
    try:
        wait_for(spy.waiting_workers)
        children = descendants(run.pid)
    finally:
        run.kill()
    run.communicate()
    assert children > set(spy.waiting_workers())
    assert all_end(children)


def test_a_run_keeps_its_output_to_itself_and_outlasts_a_dead_worker(tmp_path, server, spy):
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    mark(source / "0003.jpg", WAITS)
    with waiting_run(spy, pack(source, output)) as run:
        assert "Another run holds the lock" in refused(*pack(source, output))
        os.kill(*spy.waiting_workers(), signal.SIGKILL)
        (output / "train").mkdir()
        (output / "train/thesis.txt").write_text("put here during the run")
        wait_for(lambda: len(spy.waiting_workers()) == 2)
        spy.release()
        (report,) = run.messages()
    assert (report["ok"], report["processed"], report["rejected"]) == (True, 6, [])
    assert sorted(spy.take_decodes()) == sha1s(source.glob("*.jpg"))
    (kept,) = output.glob("displaced/*/thesis.txt")
    assert str(kept.parent) in report["warnings"][0]


def test_an_image_that_crashes_or_hangs_its_worker_loses_only_itself(tmp_path, server, spy):
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    mark(source / "0001.jpg", CRASHES)
    mark(source / "0004.jpg", HANGS)
    report = succeeds(*pack(source, output, "lmdb", "--max-rejects", 2, "--set", "run.image_seconds=1"))
    reasons = {reject["source"]: reject["reason"] for reject in report["rejected"]}
    assert reasons == {"0001.jpg": "crashed", "0004.jpg": "timeout"}
    assert [record["id"] for record in packline.open(output)] == [f"000{n}.jpg" for n in (0, 2, 3, 5)]


def command_with_files_up_to(length, arguments):
    resource.setrlimit(resource.RLIMIT_FSIZE, (length, length))
    return command(arguments)


@pytest.mark.parametrize("form", ["lmdb", "tfrecord"])
def test_a_full_disk_stops_the_run_and_keeps_finished_work(tmp_path, server, spy, form):
    source, output = long_source(tmp_path / "source", 50), tmp_path / "out"
    # A record takes 12 kB, so a chunk fits under the limit and the store does not.
    flags = ("--codec", "raw", "--set", "resize.size=64", "--set", "output.shard_records=null")
    report = forked(command_with_files_up_to, 400_000, pack(source, output, form, *flags))
    assert report["status"] == 2
    assert report["error"].startswith("The disk is full")
    assert not read_output(output)
    assert succeeds(*pack(source, output, form, *flags))["reused"] >= 20
    assert read_output(output) == fresh_contents(source, tmp_path / "fresh", form, *flags)


def test_a_run_outlasts_the_process_that_its_workers_are_forked_from(tmp_path, server, spy):
    source, output = write_source(tmp_path / "source", 6), tmp_path / "out"
    mark(source / "0003.jpg", WAITS)
    with waiting_run(spy, pack(source, output)) as run:
        os.kill(parents()[spy.waiting_workers()[0]], signal.SIGKILL)
        wait_for(lambda: len(spy.waiting_workers()) == 2)
        spy.release()
        (report,) = run.messages()
    assert (report["ok"], report["processed"], report["rejected"]) == (True, 6, [])
