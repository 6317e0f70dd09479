import json
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import packline
from packline.torch import collate, loader
from tests.support.commands import refused, succeeds
from tests.support.data import write_photos
from tests.support.scenes import BOX, write_coco

pytestmark = pytest.mark.usefixtures("server")

AUGMENT = [{"RandomCrop": {"height": 12, "width": 12}}, "HorizontalFlip"]
# Prints each step's ids and pixels for all ranks, from a saved state to a number of steps.
RANK = f"""
import itertools, json, sys, torch
from packline.torch import loader
torch.distributed.init_process_group("gloo")
ranks = torch.distributed.get_world_size()
batches = loader(sys.argv[1], batch_size=6 // ranks, workers=1, seed=3, transform={AUGMENT})
batches.set_epoch(1)
steps = []
for batch in itertools.islice(batches, 2):
    torch.distributed.all_gather_object(each := [None] * ranks, list(zip(batch["id"], batch["image"].tolist())))
    steps.append(sum(each, []))
if torch.distributed.get_rank() == 0:
    print(json.dumps([steps, batches.state_dict()]))
torch.distributed.destroy_process_group()
"""


@pytest.fixture
def output(tmp_path):
    for number, name in enumerate(("cat", "dog")):
        write_photos(tmp_path / "in" / name, range(20 * number, 20 * number + 20))
    succeeds("pack", tmp_path / "in", "-o", tmp_path / "out", "--size", 16, "--workers", 1)
    return tmp_path / "out"


def seen(*ranks):
    return [
        [
            [id, pixels]
            for batch in step
            for id, pixels in zip(batch["id"], batch["image"].tolist(), strict=True)
        ]
        for step in zip(*ranks, strict=True)
    ]


def test_a_state_from_two_ranks_resumes_on_three_and_on_one(output, tmp_path):
    def made(ranks, rank=0, workers=0):
        return loader(
            output,
            batch_size=6 // ranks,
            seed=3,
            workers=workers,
            transform=AUGMENT,
            rank=rank,
            world_size=ranks,
        )

    (unbroken := made(1)).set_epoch(1)
    expected = seen(unbroken)
    (tmp_path / "rank.py").write_text(RANK)
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", tmp_path / "rank.py", output]
    before, state = json.loads(subprocess.check_output(torchrun).splitlines()[-1])
    for loaders in ([made(3, rank) for rank in range(3)], [made(1, workers=2)]):
        for one in loaders:
            one.load_state_dict(state)
            one.set_epoch(1)
        assert before + seen(*loaders) == expected
        unbroken.set_epoch(2)
        assert seen(*loaders) == seen(unbroken) != expected


def test_any_function_is_seeded_by_record_and_the_loops_own_numbers_are_left_alone(output):
    def drawn(record):
        return record | {"drawn": random.random() + np.random.rand() + torch.rand(1).item()}

    def epoch(workers):
        return [
            one
            for batch in loader(output, batch_size=7, workers=workers, transform=drawn)
            for one in batch["drawn"].tolist()
        ]

    state = torch.get_rng_state()
    assert epoch(0) == epoch(2) and len(set(epoch(0))) == 40
    assert torch.equal(state, torch.get_rng_state())


def test_a_peek_skips_nothing_and_a_state_fits_only_its_store(output, tmp_path):
    batches = loader(output, batch_size=16, workers=1, shuffle=False)
    first = next(iter(batches))
    state = batches.state_dict()
    assert [len(batch["id"]) for batch in batches] == [16, 16, 8] and len(batches) == 3
    assert first["image"].is_contiguous() and first["label"].dtype == torch.int64
    assert np.array_equal(first["image"][5].permute(1, 2, 0), packline.open(output)[5]["image"])

    write_photos(tmp_path / "in/eel", [50])
    succeeds("pack", tmp_path / "in", "-o", output, "--size", 16)
    assert sum(len(batch["id"]) for batch in batches) == 40
    with pytest.raises(packline.UsageError, match="other records"):
        loader(output).load_state_dict(state)


def test_what_a_script_needs_to_know(output):
    data = packline.open(output)
    assert (data.classes, data.schema) == (
        ["cat", "dog"],
        {"image": "photo", "label": "label", "class": "class"},
    )
    assert data.index_of(data[27]["id"]) == 27
    with pytest.raises(KeyError, match="gone"):
        data.index_of("gone")
    split, pixels = (
        succeeds("inspect", output)["splits"]["train"],
        np.stack([one["image"] for one in data]) / 255,
    )
    assert np.allclose(
        [split["mean"], split["std"]], [pixels.mean((0, 1, 2)), pixels.std((0, 1, 2))], atol=1e-4
    )


def test_objects_and_masks_in_batches(tmp_path):
    source = write_coco(tmp_path / "in", {"train": range(1, 7)})
    succeeds("pack", source, "-o", tmp_path / "out", "--set", "source.masks=true")
    own = DataLoader(packline.open(tmp_path / "out"), 2, collate_fn=collate)
    for batch in map(
        next, map(iter, (own, loader(tmp_path / "out", batch_size=2, shuffle=False, workers=1)))
    ):
        assert (batch["id"], batch["image"].shape, batch["masks"][1].shape) == (
            [1, 2],
            (2, 3, 80, 120),
            (2, 80, 120),
        )
        assert (batch["boxes"][0][1].tolist(), batch["labels"][0].tolist()) == (BOX, [9, 7])
        assert (batch["classes"][0], batch["captions"][0]) == (["edge", "ell"], ["An L."])


def test_uneven_records_become_lists():
    batch = collate(
        [
            {"id": 1, "image": np.zeros((2, 3, 3), np.uint8), "boxes": []},
            {"id": 2, "image": np.zeros((4, 5, 3), np.uint8), "boxes": [], "label": 1},
        ]
    )
    assert [one.shape for one in batch["image"] + batch["boxes"]] == [(3, 2, 3), (3, 4, 5), (0, 4), (0, 4)]
    assert batch["label"] == [None, 1]


def test_a_shuffled_pack_mixes_its_shards_and_keeps_its_order_as_it_grows(tmp_path):
    for label in range(10):
        write_photos(tmp_path / f"in/{label}", range(30 * label, 30 * label + 30), size=(8, 8))
    command = ("pack", tmp_path / "in", "-o", tmp_path / "out", "--format", "webdataset")
    succeeds(*command, "--set", "output.shuffle=false")
    assert "output.shuffle" in refused(*command, "--shuffle")
    assert succeeds(*command, "--shuffle", "--overwrite")["processed"] == 0
    before = [(one["id"], one["label"]) for one in packline.open(tmp_path / "out")]
    assert all(len({label for _, label in before[at : at + 100]}) >= 9 for at in (0, 100, 200))

    write_photos(tmp_path / "in/0", [999], size=(8, 8))
    assert succeeds(*command, "--shuffle")["processed"] == 1
    assert [one["id"] for one in packline.open(tmp_path / "out") if "999" not in one["id"]] == [
        id for id, _ in before
    ]


def test_batches_that_are_kept_stay_as_they_were(output):
    kept = list(loader(output, batch_size=2, shuffle=False, workers=2))
    images = torch.cat([batch["image"] for batch in kept]).permute(0, 2, 3, 1)
    assert np.array_equal(images, [record["image"] for record in packline.open(output)])
