"""Short forms of the campaigns in tests/campaigns/."""

import random
import shutil
from contextlib import closing

import pytest

from packline.workers.pool import Pool
from tests.campaigns import damage, harms, kills
from tests.support.commands import succeeds
from tests.support.forking import forked
from tests.support.runs import pack, verifies
from tests.support.specimens import read_store, stores_in, write_source

pytestmark = pytest.mark.usefixtures("server")


def test_a_repack_that_is_killed_at_a_random_moment_loses_nothing(tmp_path):
    stages, faults = kills.campaign(tmp_path, runs=1, seed=1)
    assert (stages.total(), faults) == (1, [])


@pytest.mark.parametrize(
    ("form", "repaired"),
    [
        ("lmdb", [harms.swap_values, harms.cut_file]),
        ("tfrecord", [harms.cut_between_records, harms.harm_layout]),
        ("folder", [harms.add_file]),
        ("cn-clip", [harms.harm_index]),
    ],
)
def test_repair_restores_the_values_and_decodes_only_what_it_must(tmp_path, form, repaired):
    specimen = damage.Specimen(tmp_path, form)
    for harm in repaired:
        outcome, fault = specimen.suffer(harm, random.Random(0))
        assert outcome.startswith("found") and fault is None, (harm.__name__, fault)


def harmed_copy(whole, harm, folder, seed):
    """A copy whose harm a reader meets. One that is drawn at random may fall on bytes that nothing reads."""
    expected = read_store(*stores_in(whole))
    for draw in range(20):
        output = shutil.copytree(whole, folder / f"{seed}-{draw}")
        (store,) = stores_in(output)
        harms.inflict(harm, store, random.Random(f"{seed} {draw}"))
        if harm is harms.harm_index or forked(read_store, store) != expected:
            return output
    raise AssertionError(f"{harm.__name__} changed nothing that a reader gets")


def test_a_harm_that_changes_nothing_fails_the_test(tmp_path):
    def rewrite_shard(store, dice):
        (store / "0.tfr").write_bytes(b"records")

    def add_unread_file(store, dice):
        (store.parent / "notes").write_bytes(b"unread")

    (store := tmp_path / "whole/train").mkdir(parents=True)
    rewrite_shard(store, None)
    with pytest.raises(AssertionError, match="changed no byte"):
        harmed_copy(store.parent, rewrite_shard, tmp_path, 0)
    with pytest.raises(AssertionError, match="changed nothing that a reader gets"):
        harmed_copy(store.parent, add_unread_file, tmp_path, 1)


@pytest.mark.parametrize(
    "form",
    [
        "lmdb",
        "tfrecord",
        "webdataset",
        "folder",
        "cn-clip",
        "yolo",
        "coco",
        "tf-detection",
        "basicsr",
        "parquet",
        "imagefolder",
    ],
)
def test_verify_finds_every_kind_of_damage(tmp_path, form):
    whole = tmp_path / "whole"
    succeeds(*pack(write_source(tmp_path / "source", 12, form=form), whole, form))
    with closing(Pool(1)) as workers:
        for number, harm in enumerate(harms.harms_for(form)):
            assert not verifies(workers, harmed_copy(whole, harm, tmp_path, number)), harm.__name__
        assert verifies(workers, whole)
