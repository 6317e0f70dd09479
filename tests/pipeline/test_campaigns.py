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


@pytest.mark.parametrize("form", ["lmdb", "tfrecord", "webdataset", "folder", "cn-clip"])
def test_verify_finds_every_kind_of_damage(tmp_path, form):
    whole = tmp_path / "whole"
    succeeds(*pack(write_source(tmp_path / "source", 12), whole, form))
    expected = read_store(*stores_in(whole))
    with closing(Pool(1)) as workers:
        for number, harm in enumerate(harms.harms_for(form)):
            output = shutil.copytree(whole, tmp_path / str(number))
            (store,) = stores_in(output)
            harm(store, random.Random(number))
            is_changed = harm is harms.harm_index or forked(read_store, store) != expected
            assert not (verifies(workers, output) and is_changed), harm.__name__
        assert verifies(workers, whole)
