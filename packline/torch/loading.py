"""A DataLoader whose order is made in the main process, so that it can be saved and resumed anywhere."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, get_worker_info

from packline.core.arguments import require_at_least
from packline.core.errors import UsageError
from packline.core.schema import Schema
from packline.dataset.reader import Reader, Transform
from packline.imaging.augment.fused import fuse_transforms
from packline.imaging.fast import reuse_freed_memory
from packline.torch.batches import collate_records, to_tensors
from packline.torch.blocks import Block, PackedBatch
from packline.torch.mixing import Mixture, WeightedSampler, check_weights
from packline.torch.order import BatchPlan, Positions, choose_window, shuffle_records
from packline.torch.prefetching import Prefetcher
from packline.torch.seeding import preserve_random_state, seed_record
from packline.workers.cores import usable_cores

# The seed, the epoch, the records, and for each a number that no other draw of the epoch has.
_Task = tuple[int, int, list[int], list[int]]
_PREFETCH_FACTOR = 2  # batches for each worker


def loader(
    path: str | os.PathLike[str] | Mapping[str | os.PathLike[str], float],
    split: str | None = None,
    batch_size: int = 64,
    shuffle: bool = True,
    seed: int = 0,
    workers: int | None = None,
    transform: Transform | Sequence[Any] | None = None,
    size: int | str | None = None,
    cache: str | int = "20GB",
    drop_last: bool = False,
    rank: int | None = None,
    world_size: int | None = None,
    fold: int | None = None,
    balance: str | None = None,
) -> "Loader":
    """Load one split in batches, for one rank. The ranks come from `torch.distributed` unless they are given.

    `path` may map several outputs to their weights. `balance` names a field whose values are drawn equally often.
    """
    find_rank = partial(_find_rank, rank, world_size)
    if None not in (rank, world_size):
        find_rank()
    paths, weights = (list(path), check_weights(path)) if isinstance(path, Mapping) else ([path], [1.0])
    mixture = Mixture([Reader(one, split, size, transform, cache, fold) for one in paths])
    return Loader(
        mixture,
        transforms=[
            fuse_transforms(transform, Schema(one.schema)) or one.transform for one in mixture.readers
        ],
        weights=weights,
        balance=balance,
        batch_size=require_at_least(1, "batch_size", batch_size),
        seed=require_at_least(0, "seed", seed),
        workers=min(4, usable_cores()) if workers is None else require_at_least(0, "workers", workers),
        shuffle=bool(shuffle),
        drop_last=drop_last,
        find_rank=find_rank,
    )


def _find_rank(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """It is asked for each pass, since a trainer may start its process group after the loader was made."""
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if (rank is None) != (world_size is None) and not is_distributed:
        raise UsageError("Give both rank and world_size, or neither.")
    if world_size is None:
        world_size = torch.distributed.get_world_size() if is_distributed else 1
    if rank is None:
        rank = torch.distributed.get_rank() if is_distributed else 0
    if require_at_least(0, "rank", rank) >= require_at_least(1, "world_size", world_size):
        raise UsageError(f"rank counts from 0, so it must be under {world_size}.")
    return rank, world_size


class _BatchDataset:
    """The DataLoader's dataset. An item is a whole batch."""

    def __init__(self, mixture: Mixture, transforms: Sequence[Transform | None]) -> None:
        self._transforms = transforms
        self._mixture, self._class_count = mixture, max(one.count_tag_labels() for one in mixture.readers)
        self._blocks = deque(Block(is_shared=True) for _ in range(_PREFETCH_FACTOR + 1))

    def __getitem__(self, task: _Task) -> Any:
        (seed, epoch, positions, draws), readers = task, self._mixture.readers
        for stream in filter(None, (reader.stream for reader in readers)):
            stream.fetches_shards = False
        reuse_freed_memory()
        block, is_in_worker = Block(is_shared=False), bool(get_worker_info())
        if is_in_worker:
            cv2.setNumThreads(0)  # each worker has one core
            self._blocks.rotate()
            (block := self._blocks[0]).clear()

        def record_at(position: int, draw: int) -> Any:
            reader, index = self._mixture.locate(position)
            record = reader.read_record(index)
            if not (transform := self._transforms[readers.index(reader)]):
                return record
            seed_record(transform, seed, epoch, draw)
            return transform(record)

        with preserve_random_state() if readers[0].transform else nullcontext():
            records = map(record_at, positions, draws)
            batch = collate_records(records, len(positions), self._mixture.schema, block, self._class_count)
        return block.pack(batch) if is_in_worker else to_tensors(batch)


class _TaskSampler:
    """The DataLoader's sampler. Its workers outlive an epoch, so each epoch puts its own tasks here."""

    tasks_of_epoch: Iterator[_Task] = iter(())

    def __iter__(self) -> Iterator[_Task]:
        return self.tasks_of_epoch


def _unpack(batch: Any) -> Any:
    reuse_freed_memory()
    return batch.unpack() if isinstance(batch, PackedBatch) else batch


def _identity(batch: Any) -> Any:
    return batch


@dataclass
class _Position:
    epoch: int = 0
    start: int = 0  # the number of records before the pass begins
    done: int = 0  # and after the last batch that was handed out
    is_used: bool = False  # the next pass is the next epoch


class Loader:
    """Each pass is an epoch, and the next pass is the next one. Taking only a first batch is a peek."""

    def __init__(
        self,
        mixture: Mixture,
        *,
        transforms: Sequence[Transform | None],
        weights: Sequence[float],
        balance: str | None,
        batch_size: int,
        seed: int,
        workers: int,
        shuffle: bool,
        drop_last: bool,
        find_rank: Callable[[], tuple[int, int]],
    ) -> None:
        first, *others = mixture.readers
        self.dataset, self._mixture, self._at = mixture if others else first, mixture, _Position()
        self._sampling = {"weights": list(weights), "balance": balance} if others or balance else None
        self._sampler = WeightedSampler(mixture, weights, balance) if self._sampling else None
        self._batch_size, self._drop_last, self._find_rank = batch_size, drop_last, find_rank
        self._shards, self._buckets = first.shard_lengths(), mixture.bucket_ids()
        window = choose_window(len(self._shards)) if first.stream else 0
        self._order = {"seed": seed, "shuffle": shuffle, "window": window}
        self._passes = 0  # how many have begun and not ended
        self._tasks = _TaskSampler()
        self._loader = DataLoader(
            _BatchDataset(mixture, transforms),
            batch_size=None,
            sampler=self._tasks,
            num_workers=workers,
            prefetch_factor=_PREFETCH_FACTOR if workers else None,
            collate_fn=_identity,
            pin_memory=torch.cuda.is_available(),
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # or it would draw from the training loop's
        )

    @property
    def epoch(self) -> int:
        return self._at.epoch

    def set_epoch(self, epoch: int) -> None:
        """Choose the next epoch. If a state was loaded for this same epoch, its position is kept."""
        if require_at_least(0, "epoch", epoch) != self.epoch or self._at.done > self._at.start:
            is_peek = epoch == self.epoch and not self._at.is_used
            start = self._at.start if is_peek else 0
            self._at = _Position(int(epoch), start, start)
        self._at.is_used = False

    def _describe_data(self) -> dict[str, Any]:
        """A position in the middle of an epoch holds only while these stay the same."""
        global_batch = None if self._buckets is None else self._batch_size * self._find_rank()[1]
        digests = [reader.inputs_digest for reader in self._mixture.readers]
        return {
            "store": " ".join(digests + [str(self._sampling)] * bool(self._sampling)),
            "global_batch": global_batch,
        }

    def state_dict(self) -> dict[str, Any]:
        """Return the position as plain data. It is the same on every rank."""
        return {"epoch": self.epoch, "records": self._at.done, **self._order, **self._describe_data()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on after the last batch that the saved loader handed out."""
        if missing := self.state_dict().keys() - state.keys():
            raise UsageError(f"That is not the state of a packline loader: it lacks {min(missing)}.")
        if state["records"] and any(state[key] != value for key, value in self._describe_data().items()):
            raise UsageError(
                "That state is from the middle of an epoch over other records, other weights, or buckets of another "
                "global batch size: begin the epoch again with set_epoch."
            )
        self._order = {key: state[key] for key in self._order} | ({} if self._shards else {"window": 0})
        has_ended = not self._plan(state["epoch"], shuffles=False)[0].has_batches_after(state["records"])
        self._at = _Position(state["epoch"], state["records"], state["records"], has_ended)

    def _plan(self, epoch: int, *, shuffles: bool) -> tuple[BatchPlan, Positions]:
        """Return an order of draws, and the record of each draw. Counting the batches needs no shuffle."""
        count, (seed, shuffle, window) = len(self.dataset), self._order.values()
        order = records = np.arange(count)
        if self._sampler:
            records = self._sampler.draw(seed, epoch, shuffle=bool(shuffle))
        elif shuffles and shuffle:
            order = shuffle_records(count, seed, epoch, self._shards, window)
        buckets = None if self._buckets is None else self._buckets[records]
        return BatchPlan(order, buckets, self._batch_size, self._find_rank()[1], self._drop_last), records

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        return len(self._plan(self.epoch, shuffles=False)[0])

    def __iter__(self) -> Iterator[Any]:
        before, is_nested = self._at, self._passes > 0
        start = 0 if before.is_used else before.start
        at = self._at = _Position(before.epoch + before.is_used, start, start)
        plan, records = self._plan(at.epoch, shuffles=True)
        self._passes += 1
        try:
            yield from self._run_pass(plan, records, at)
            if self._at is at:
                self._at = _Position(at.epoch + 1)
        finally:
            self._passes -= 1
            if is_nested and not at.is_used and self._at is at:
                self._at = before

    def _run_pass(self, plan: BatchPlan, records: Positions, at: _Position) -> Iterator[Any]:
        """If another pass takes the workers over, this one starts them again where it was."""
        is_first = True
        while plan.has_batches_after(at.done):
            in_flight: deque[int] = deque()
            with ExitStack() as stack:
                prefetchers = [
                    stack.enter_context(
                        closing(
                            Prefetcher(stream, reader.shard_lengths(), records[plan.order] - start, at.done)
                        )
                    )
                    for reader, start in zip(self._mixture.readers, self._mixture.starts, strict=False)
                    if (stream := reader.stream)
                ]
                tasks = self._tasks.tasks_of_epoch = self._list_tasks(
                    plan, records, at, prefetchers, in_flight
                )
                for batch in self._loader:
                    at.done = in_flight.popleft()
                    at.is_used, is_first = not (is_first and plan.has_batches_after(at.done)), False
                    yield to_tensors(_unpack(batch))
                    if self._tasks.tasks_of_epoch is not tasks:
                        self._at = at
                        break

    def _list_tasks(
        self,
        plan: BatchPlan,
        records: Positions,
        at: _Position,
        prefetchers: list[Prefetcher],
        in_flight: deque[int],
    ) -> Iterator[_Task]:
        for draws, end in plan.for_rank(self._find_rank()[0], at.done):
            for prefetcher in prefetchers:
                prefetcher.advance(at.done, end)
            in_flight.append(end)
            yield self._order["seed"], at.epoch, records[draws].tolist(), draws.tolist()
