"""The loader's folds, balanced classes and mixes."""

import itertools
from collections import Counter

import pytest

import packline
from packline.torch import loader
from tests.support.commands import succeeds
from tests.support.data import photo
from tests.support.sources import write


def pack(folder, counts, *options, output=None):
    names = [name for name, count in counts.items() for _ in range(count)]
    source = write(
        folder / "in", {f"{name}/{folder.name}{at}.jpg": photo(at) for at, name in enumerate(names)}
    )
    succeeds("pack", source, "-o", output or folder / "out", "--size", 16, *options)
    return output or folder / "out"


def list_draws(batches, *names):
    return [one for batch in batches for one in zip(*(list(batch[name]) for name in names), strict=True)]


def test_balanced_classes_are_even_and_resume_on_other_ranks(server, tmp_path):
    out = pack(tmp_path, {"common": 80, "rare": 4})
    given = {"balance": "class", "workers": 0, "transform": [{"RandomCrop": {"height": 8, "width": 8}}]}
    batches = loader(out, batch_size=12, **given)
    epochs = [list(batches), list(batches)]
    assert all(5 <= batch["class"].count("rare") <= 7 for batch in epochs[0]) and len(batches) == 7
    assert len({id for epoch in epochs for batch in epoch for id in batch["id"]}) > 80
    assert len({one.numpy().tobytes() for batch in epochs[0] for one in batch["image"]}) > 70

    first = loader(out, batch_size=6, rank=0, world_size=2, **given)
    list(itertools.islice(first, 3))
    ranks = [loader(out, batch_size=4, rank=rank, world_size=3, **given) for rank in range(3)]
    for one in ranks:
        one.load_state_dict(first.state_dict())
    for whole, *pieces in zip(epochs[0][3:], *ranks, strict=True):
        assert [id for piece in pieces for id in piece["id"]] == whole["id"]
        assert [one.tolist() for piece in pieces for one in piece["image"]] == whole["image"].tolist()
    with pytest.raises(packline.UsageError, match="other weights"):
        loader(out, workers=0).load_state_dict(first.state_dict())


def test_a_mix_has_its_weights_and_one_list_of_classes(server, s3, tmp_path):
    first = pack(tmp_path / "a", {"cat": 4, "dog": 4}, "--set", "split.folds=2")
    shards = ("--format", "webdataset", "--set", "output.shard_records=5", "--set", "split.folds=2")
    second = pack(tmp_path / "b", {"ant": 16, "cat": 16}, *shards, output=f"{s3.url}/out")
    batches = loader({first: 0.7, second: 0.3}, batch_size=10, workers=1)
    draws = list_draws(batches, "id", "class", "label")
    assert Counter(id.split("/")[1][0] for id, _, _ in draws) == {"a": 28, "b": 12}
    assert {(name, int(label)) for _, name, label in draws} == {("cat", 0), ("dog", 1), ("ant", 2)}
    assert batches.dataset.classes == ["cat", "dog", "ant"]
    for split, fold in (("train", 0), ("valid", 1)):
        assert [int(one) for (one,) in list_draws(loader(second, split, fold=1, workers=0), "fold")] == [
            fold
        ] * 16
    with pytest.raises(packline.UsageError, match="above 0"):
        loader({first: 0})
