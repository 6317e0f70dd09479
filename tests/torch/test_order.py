import numpy as np
import pytest

from packline.core.errors import UsageError
from packline.torch.order import Batches, shuffled


def steps(batches, ranks, start=0):
    each = [[own.tolist() for own, _ in batches.of_rank(rank, start)] for rank in range(ranks)]
    return list(zip(*each, strict=True))


@pytest.mark.parametrize("has_shapes", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_every_record_comes_once_and_all_ranks_get_as_many_batches(seed, has_shapes):
    dice = np.random.default_rng(seed)
    count, size, ranks = dice.integers(60, 120), dice.integers(2, 9), dice.integers(1, 5)
    shapes = dice.choice(4, count, p=[0.7, 0.2, 0.08, 0.02]) if has_shapes else None
    batches = Batches(shuffled(count, seed, 0, [], 0), shapes, size, ranks, False)
    found = steps(batches, ranks)
    own = [batch for step in found for batch in step]
    assert sorted(np.concatenate(own)) == list(range(count)) and len(found) == len(batches)
    assert all(1 <= len(batch) <= size for batch in own)
    assert not has_shapes or all(len(set(shapes[batch])) == 1 for batch in own)


def test_global_batches_do_not_depend_on_the_ranks():
    order = shuffled(100, 1, 2, [], 0)
    found = [
        [np.concatenate(step).tolist() for step in steps(Batches(order, None, 12 // n, n, False), n)]
        for n in (1, 2, 3)
    ]
    assert found[0] == found[1] == found[2] and len(found[0][-1]) == 4
    assert len(steps(Batches(order, None, 4, 3, True), 3)) == 8


def test_the_order_never_changes_between_versions():
    assert shuffled(8, 0, 0, [], 0).tolist() == [2, 6, 0, 4, 1, 3, 5, 7]


def test_fewer_records_than_ranks():
    with pytest.raises(UsageError, match="drop_last"):
        steps(Batches(np.arange(2), None, 4, 3, False), 3)
