"""A real SIGKILL at each step of the first pack that takes an output beyond format version 1."""

import json
import os
import signal
import sys

import pytest

from packline.dataset.manifest import FORMAT_VERSION
from tests.promises.outputs import Released
from tests.support.commands import succeeds
from tests.support.forking import Fork, command

SPLITS = ("train", "valid")


def pack_and_die_at(pipe, step, output, arguments):
    """A step is a change that can be seen from outside: a store is begun, or a name leads to a new file."""

    def look():
        names = [
            (output / name).exists() and (output / name).stat().st_ino for name in ("manifest.json", *SPLITS)
        ]
        return any(output.glob(".work/stages/*/store")), *names

    seen = {look()}

    def on_event(event, _):
        if event in ("open", "os.rename", "os.link", "os.remove"):
            seen.add(look())
            if len(seen) > step:
                os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(on_event)
    command(arguments)


@pytest.mark.parametrize(
    ("step", "is_pending", "new_splits"),
    [(1, False, 0), (2, True, 0), (3, True, 1), (4, True, 2), (5, False, 2)],
    ids=["building", "pending", "between swaps", "before the final manifest", "before tidying"],
)
def test_a_kill_loses_nothing(server, spy, tmp_path, step, is_pending, new_splits):
    released = Released(tmp_path, "642c239", "lmdb-coco")
    pack = released.pack(released.grown_source)
    run = Fork(pack_and_die_at, step, released.output, pack)
    run.process.join()
    assert run.process.exitcode == -signal.SIGKILL

    assert bool(json.loads(released.manifest.read_text())["pending"]) == is_pending
    found = released.read()
    new = {view.split()[0] for view in found if found[view] != released.records[view]}
    assert len(new) == new_splits
    assert found == {
        view: (released.grown_records if view.split()[0] in new else released.records)[view] for view in found
    }

    report = succeeds(*pack)
    assert report["processed"] == 0 or step == 1
    assert sorted(set(spy.take_decodes())) == released.added()
    assert released.read() == released.grown_records
    succeeds("verify", released.output)
    assert json.loads(released.manifest.read_text())["version"] == FORMAT_VERSION
