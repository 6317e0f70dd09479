"""What a loader reads: one output or several, and how often it draws each record."""

import bisect
import itertools
import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from packline.core.errors import UsageError
from packline.core.messages import did_you_mean
from packline.core.schema import ClassList, Schema
from packline.dataset.classes import join_classes
from packline.dataset.reader import Reader
from packline.torch.order import Positions, choose_window, shuffle_records


def check_weights(weights: Mapping[str | os.PathLike[str], float]) -> list[float]:
    for path, weight in weights.items():
        if not (isinstance(weight, int | float) and 0 < weight < math.inf):
            raise UsageError(f"The weight of {path} should be a number above 0, not {weight!r}.")
    if not weights:
        raise UsageError("Give at least one output to mix.")
    return list(weights.values())


class Mixture:
    """The records of several readers, one after another. Their classes are joined by name."""

    def __init__(self, readers: Sequence[Reader]) -> None:
        self.readers, self.starts = readers, [0, *itertools.accumulate(map(len, readers))]
        self.schema: dict[str, str] = {}
        for reader in readers:
            self.schema = reader.schema | self.schema
        if len(readers) > 1:
            joined = ClassList(join_classes(reader.list_classes() for reader in readers).items())
            for reader in readers:
                reader.use_labels(joined)

    @property
    def classes(self) -> list[str]:
        return self.readers[0].classes

    def __len__(self) -> int:
        return self.starts[-1]

    def locate(self, index: int) -> tuple[Reader, int]:
        at = bisect.bisect_right(self.starts, index, hi=len(self.readers)) - 1
        return self.readers[at], index - self.starts[at]

    def __getitem__(self, index: int) -> Any:
        reader, own = self.locate(range(len(self))[index])
        return reader[own]

    def bucket_ids(self) -> Positions | None:
        each = [(reader.bucket_ids(), len(reader)) for reader in self.readers]
        if all(own is None for own, _ in each):
            return None
        return np.concatenate([np.full(count, -1) if own is None else own for own, count in each])


class WeightedSampler:
    """Gives each output, or each class in it, its share of an epoch, and spreads that evenly over the epoch.

    Each goes through all its records before it repeats one, and the next epoch goes on from there.
    """

    def __init__(self, mixture: Mixture, weights: Sequence[float], balance: str | None) -> None:
        # Each has the indexes of its records, and their number in each shard that is streamed.
        self._groups: list[tuple[Positions, list[int]]] = []
        shares = []
        for reader, start, weight in zip(mixture.readers, mixture.starts, weights, strict=False):
            if not len(reader):
                raise UsageError(f"There is no record to draw from in {reader}.")
            classes = _number_classes(reader, balance) if balance else np.zeros(len(reader), np.int64)
            order, counts = np.argsort(classes, kind="stable"), np.unique(classes, return_counts=True)[1]
            ends = np.cumsum([0, *(reader.shard_lengths() if reader.stream else ())])
            for own in np.split(order, np.cumsum(counts)[:-1]):
                self._groups.append((start + own, np.diff(own.searchsorted(ends)).tolist()))
            shares += [weight / len(counts)] * len(counts)
        self._count, self._shares = len(mixture), np.array(shares) / sum(shares)

    def draw(self, seed: int, epoch: int, *, shuffle: bool) -> Positions:
        """Return the index of each of an epoch's records. There are as many as the outputs have."""
        edges = np.round(np.cumsum([0, *self._shares]) * self._count).astype(np.int64)
        rng, drawn, times = np.random.RandomState([seed % 2**32, epoch, 1]), [], []
        for number, ((records, shards), count) in enumerate(zip(self._groups, np.diff(edges), strict=True)):
            first, skipped = divmod(epoch * int(count) * shuffle, len(records))
            rounds = range(first, first + math.ceil((skipped + count) / len(records)))
            window = choose_window(len(shards)) if shards else 0
            orders = [
                shuffle_records(len(records), seed + (number << 32), at, shards, window)
                if shuffle
                else np.arange(len(records))
                for at in rounds
            ]
            drawn.append(records[np.concatenate([np.zeros(0, np.int64), *orders])[skipped : skipped + count]])
            times.append((np.arange(count) + (rng.random_sample(count) if shuffle else 0.5)) / max(count, 1))
        return np.concatenate(drawn).take(np.argsort(np.concatenate(times), kind="stable"))


def _number_classes(reader: Reader, field: str) -> Positions:
    """A record that has several classes counts under its rarest. Those that have none are a class too."""
    if field not in (types := reader.schema):
        named = [name for _, name in Schema(types).class_fields]
        if field not in ("class", "classes", "label") or not named:
            raise UsageError(did_you_mean("field to balance by", field, types))
        field = named[0]

    def list_names() -> Any:
        return (
            set(map(str, value)) if isinstance(value, list) else {str(value)}
            for value in reader.list_values(field)
        )

    counts = Counter(itertools.chain.from_iterable(list_names()))
    ranks = {name: rank for rank, name in enumerate(sorted(counts, key=lambda name: (counts[name], name)))}
    return np.fromiter((min(map(ranks.__getitem__, own), default=-1) for own in list_names()), np.int64)
