"""Workers get their calls in the order of the flow, however the threads between them are delayed."""

import time

import pytest

from packline.workers.fair_pool import FairPool
from packline.workers.pool import Pool
from tests.support.commands import succeeds
from tests.support.runs import long_source, pack


def test_a_slow_task_is_not_overtaken(tmp_path, server, monkeypatch):
    calls, queue = [], Pool.queue

    def slow_queue(pool, function, *args):
        name = function.__name__
        if name == "write_shards" or not calls:
            time.sleep(0.2)
        if name == "resize_piece":
            calls.append(("resize", args[1].start))
        elif name == "write_shards":
            calls.append(("write", args[2].start))
        return queue(pool, function, *args)

    monkeypatch.setattr(Pool, "queue", slow_queue)
    source = long_source(tmp_path / "source", 50)
    succeeds(*pack(source, tmp_path / "out", "tfrecord", "--set", "output.shard_records=8"))
    assert [task for task, _ in calls[:6]] == ["resize", "resize", "resize", "write", "resize", "write"]
    resized = [rank for task, rank in calls if task == "resize"]
    assert resized == sorted(resized)


def test_a_newcomer_cannot_take_what_another_waits_for():
    turns = FairPool(["worker"])
    first, second = turns.ask(), turns.ask()
    turns.give_back(turns.wait(first))
    newcomer = turns.ask()
    assert (second.done(), newcomer.done()) == (True, False)


@pytest.mark.parametrize("had_come", [False, True])
def test_an_interrupted_wait_passes_its_turn_on(had_come):
    turns = FairPool(["worker"])
    first, interrupted, last = turns.ask(), turns.ask(), turns.ask()

    def interrupt():
        del interrupted.result
        raise KeyboardInterrupt

    interrupted.result = interrupt
    if had_come:
        turns.give_back(turns.wait(first))
    with pytest.raises(KeyboardInterrupt):
        turns.wait(interrupted)
    if not had_come:
        turns.give_back(turns.wait(first))
    assert last.result(timeout=0) == "worker"
