"""The loader and the reader under Lightning, Accelerate and torchdata."""

import itertools
import json
import subprocess
import sys
from pathlib import Path

import pytest

import packline
from tests.support.commands import succeeds
from tests.support.data import write_photos
from tests.support.processes import free_port


@pytest.fixture
def output(server, tmp_path):
    succeeds("pack", write_photos(tmp_path / "in", 30), "-o", tmp_path / "out", "--size", 16)
    return tmp_path / "out"


@pytest.mark.parametrize("trainer", ["lightning", "accelerate"])
def test_three_epochs_on_two_processes_differ_and_have_every_record_once(output, tmp_path, trainer):
    launcher = (
        f"-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {free_port()}"
    )
    script = [Path(__file__).with_name("trainers.py"), trainer, output, tmp_path]
    subprocess.run([sys.executable, *launcher.split() * (trainer == "accelerate"), *script], check=True)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    epochs = [first + second for first, second in zip(*ranks, strict=True)]
    orders = [tuple(id for id, _ in epoch) for epoch in epochs]
    assert [sorted(order) for order in orders] == [[one["id"] for one in packline.open(output)]] * 3
    assert len(set(orders)) == len({str(sorted(epoch)) for epoch in epochs}) == 3


def test_torchdata_resumes_a_reader(output):
    from torchdata.stateful_dataloader import StatefulDataLoader

    from packline.torch import collate

    first, second = (
        StatefulDataLoader(packline.open(output), 4, shuffle=True, num_workers=2, collate_fn=collate)
        for _ in range(2)
    )
    running = iter(first)
    begun = [batch["id"] for batch in itertools.islice(running, 3)]
    second.load_state_dict(first.state_dict())
    rest = [batch["id"] for batch in second]
    assert rest == [batch["id"] for batch in running] and len({*itertools.chain(*begun, *rest)}) == 30


def test_torchdatas_nodes_resume_the_loader(output):
    from torchdata.nodes import IterableWrapper, Loader

    from packline.torch import loader

    first, second = (Loader(IterableWrapper(loader(output, batch_size=4, workers=0))) for _ in range(2))
    list(itertools.islice(running := iter(first), 3))
    second.load_state_dict(first.state_dict())
    rest = [batch["id"] for batch in second]
    assert rest == [batch["id"] for batch in running] and len(rest) == 5
