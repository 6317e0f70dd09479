import numpy as np
import pytest

from packline.core.errors import UsageError
from packline.torch.order import BatchPlan, shuffle_records


def steps(batches, ranks, start=0):
    each = [[own.tolist() for own, _ in batches.for_rank(rank, start)] for rank in range(ranks)]
    return list(zip(*each, strict=True))


@pytest.mark.parametrize("has_buckets", [False, True])
@pytest.mark.parametrize("seed", range(40))
def test_every_record_comes_once_and_all_ranks_get_as_many_batches(seed, has_buckets):
    rng = np.random.default_rng(seed)
    count, size, ranks = rng.integers(60, 120), rng.integers(2, 9), rng.integers(1, 5)
    buckets = rng.choice(4, count, p=[0.7, 0.2, 0.08, 0.02]) if has_buckets else None
    batches = BatchPlan(shuffle_records(count, seed, 0, [], 0), buckets, size, ranks, False)
    found = steps(batches, ranks)
    own = [batch for step in found for batch in step]
    assert sorted(np.concatenate(own)) == list(range(count)) and len(found) == len(batches)
    assert all(1 <= len(batch) <= size for batch in own)
    assert not has_buckets or all(len(set(buckets[batch])) == 1 for batch in own)


def test_global_batches_do_not_depend_on_the_ranks():
    order = shuffle_records(100, 1, 2, [], 0)
    found = [
        [np.concatenate(step).tolist() for step in steps(BatchPlan(order, None, 12 // n, n, False), n)]
        for n in (1, 2, 3)
    ]
    assert found[0] == found[1] == found[2] and len(found[0][-1]) == 4
    assert len(steps(BatchPlan(order, None, 4, 3, True), 3)) == 8


def test_the_order_never_changes_between_versions():
    assert shuffle_records(8, 0, 0, [], 0).tolist() == [2, 6, 0, 4, 1, 3, 5, 7]


def test_fewer_records_than_ranks():
    with pytest.raises(UsageError, match="fewer ranks"):
        steps(BatchPlan(np.arange(2), None, 4, 3, False), 3)
