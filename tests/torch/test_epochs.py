"""A pass is an epoch, however the trainer takes its batches."""

import itertools

import pytest
import torch

from packline.torch import loader
from tests.support.commands import succeeds
from tests.support.data import write_photos


@pytest.fixture
def output(server, tmp_path):
    succeeds("pack", write_photos(tmp_path / "in", 12), "-o", tmp_path / "out", "--size", 8, "--workers", 1)
    return tmp_path / "out"


def ids_of(batches):
    return [id for batch in batches for id in batch["id"]]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_loop_that_takes_just_its_length_gets_each_epoch_in_turn(output, workers):
    whole, counted = (loader(output, batch_size=4, workers=workers) for _ in range(2))
    epochs = [ids_of(itertools.islice(counted, len(counted))) for _ in range(3)]
    assert epochs == [ids_of(whole) for _ in range(3)] and len(set(map(tuple, epochs))) == 3


@pytest.mark.parametrize("workers", [0, 1])
def test_a_peek_changes_nothing(output, workers):
    plain, resumed = (loader(output, batch_size=2, workers=workers) for _ in range(2))
    ids_of(itertools.islice(running := iter(plain), 2))
    resumed.load_state_dict(plain.state_dict())
    rest, seen = ids_of(running), []
    assert next(iter(resumed))["id"] == rest[:2]
    for batch in resumed:
        next(iter(resumed))
        seen += batch["id"]
    assert seen == rest and len(rest) == 8


def test_ranks_are_found_when_a_pass_starts(output, monkeypatch):
    batches = loader(output, batch_size=3, workers=0)
    for name, value in {"is_initialized": True, "get_rank": 1, "get_world_size": 2}.items():
        monkeypatch.setattr(torch.distributed, name, lambda value=value: value)
    assert ids_of(batches) == ids_of(loader(output, batch_size=3, workers=0, rank=1, world_size=2))
    assert len(batches) == 2


def test_fewer_records_than_ranks_is_not_answered_with_drop_last(output):
    with pytest.raises(ValueError, match="use fewer ranks"):
        list(loader(output, batch_size=1, workers=0, rank=0, world_size=13))
