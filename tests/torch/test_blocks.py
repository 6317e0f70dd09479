import numpy as np
import pytest
import torch

from packline.torch.batches import collate_records, to_tensors
from packline.torch.blocks import Block

SCHEMA = {"image": "photo", "mask": "label_map", "masks": "masks"}


def make_records(random, sizes):
    return [
        {
            "image": random.integers(0, 256, (*size, 3), np.uint8),
            "mask": random.integers(0, 9, size, np.uint8),
            "masks": random.integers(0, 2, (at, *size), np.uint8),
            "weight": np.float32(random.random(3)),
        }
        for at, size in enumerate(sizes)
    ]


@pytest.mark.parametrize("is_shared", [False, True])
def test_batches_of_any_shapes_come_whole_out_of_a_reused_block(is_shared):
    random, block, sent = np.random.default_rng(0), Block(is_shared=is_shared), []
    for sizes in (
        [(5, 7)] * 3,
        [(3, 3), (99, 101), (200, 151)],
        [(150, 151)] * 4,
        [(1, 1), (2, 3)],
        [(300, 300)] * 3,
    ):
        block.clear()
        records = make_records(random, sizes)
        packed = block.pack(collate_records(records, len(records), SCHEMA, block, 0))
        sent.append((records, to_tensors(packed.unpack())))
    for records, batch in sent:
        assert torch.is_tensor(batch["image"]) == (len({one["image"].shape for one in records}) == 1)
        for at, record in enumerate(records):
            assert np.array_equal(batch["image"][at].permute(1, 2, 0), record["image"])
            assert all(np.array_equal(batch[name][at], record[name]) for name in ("mask", "masks", "weight"))
            assert batch["mask"][at].dtype == torch.int64
