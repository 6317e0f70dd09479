"""A DataLoader whose order is made in the main process, so that it can be saved and resumed anywhere."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, nullcontext
from typing import Any

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader, get_worker_info

from packline.core.arguments import require_at_least
from packline.core.errors import UsageError
from packline.dataset.reader import Reader, Transform
from packline.imaging.fast import reuse_freed_memory
from packline.torch.batches import allocate_images, collate_records, to_tensors
from packline.torch.order import BatchPlan, choose_window, shuffle_records
from packline.torch.prefetching import Prefetcher
from packline.torch.seeding import preserve_random_state, seed_record
from packline.workers.cores import usable_cores

# The seed, the epoch, and the records.
_Task = tuple[int, int, list[int]]
_PREFETCH_FACTOR = 2  # batches for each worker


def loader(
    path: str | os.PathLike[str],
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
) -> "Loader":
    """Load one split in batches, for one rank. The ranks come from `torch.distributed` unless they are given."""
    is_distributed = torch.distributed.is_available() and torch.distributed.is_initialized()
    if (rank is None) != (world_size is None) and not is_distributed:
        raise UsageError("Give both rank and world_size, or neither.")
    if world_size is None:
        world_size = torch.distributed.get_world_size() if is_distributed else 1
    if rank is None:
        rank = torch.distributed.get_rank() if is_distributed else 0
    if require_at_least(0, "rank", rank) >= require_at_least(1, "world_size", world_size):
        raise UsageError(f"rank counts from 0, so it must be under {world_size}.")
    return Loader(
        Reader(path, split, size, transform, cache),
        batch_size=require_at_least(1, "batch_size", batch_size),
        seed=require_at_least(0, "seed", seed),
        workers=min(4, usable_cores()) if workers is None else require_at_least(0, "workers", workers),
        shuffle=bool(shuffle),
        drop_last=drop_last,
        rank=rank,
        ranks=world_size,
    )


class _BatchDataset:
    """The DataLoader's dataset. An item is a whole batch."""

    def __init__(self, reader: Reader) -> None:
        self._reader, self._schema = reader, reader.schema
        self._blocks: deque[Any] = deque()

    def _allocate(self, shape: tuple[int, ...]) -> Any:
        """Reuse a few blocks in turn: allocating shared memory costs a third as much as decoding into it."""
        if not get_worker_info():
            return allocate_images(shape)
        oldest = self._blocks.popleft() if len(self._blocks) > _PREFETCH_FACTOR else None
        self._blocks.append(
            oldest if oldest is not None and oldest.shape == shape else allocate_images(shape)
        )
        return self._blocks[-1]

    def __getitem__(self, task: _Task) -> Any:
        (seed, epoch, positions), transform = task, self._reader.transform
        if stream := self._reader.stream:
            stream.fetches_shards = False
        reuse_freed_memory()
        if get_worker_info():
            cv2.setNumThreads(0)  # each worker has one core

        def record_at(position: int) -> Any:
            if transform:
                seed_record(transform, seed, epoch, position)
            return self._reader[position]

        with preserve_random_state() if transform else nullcontext():
            return collate_records(map(record_at, positions), len(positions), self._schema, self._allocate)


class _TaskSampler:
    """The DataLoader's sampler. Its workers outlive an epoch, so each epoch puts its own tasks here."""

    tasks_of_epoch: Iterator[_Task] = iter(())

    def __iter__(self) -> Iterator[_Task]:
        return self.tasks_of_epoch


def _copy_shared_images(batch: Any) -> Any:
    """Copy the images out of shared memory, which the worker will reuse."""
    images = batch.get("image") if isinstance(batch, dict) else None
    if isinstance(images, torch.Tensor) and images.dtype == torch.uint8 and images.is_shared():
        reuse_freed_memory()
        batch["image"] = images.numpy().copy()
    return batch


def _identity(batch: Any) -> Any:
    return batch


class Loader:
    """Each pass is an epoch. One that is run to its end is followed by the next."""

    def __init__(
        self,
        dataset: Reader,
        *,
        batch_size: int,
        seed: int,
        workers: int,
        shuffle: bool,
        drop_last: bool,
        rank: int,
        ranks: int,
    ) -> None:
        self.dataset, self.epoch = dataset, 0
        self._batch_size, self._drop_last, self._rank, self._ranks = batch_size, drop_last, rank, ranks
        self._shards, self._buckets = dataset.shard_lengths(), dataset.bucket_ids()
        window = choose_window(len(self._shards)) if dataset.stream else 0
        self._order = {"seed": seed, "shuffle": shuffle, "window": window}
        # A position in the middle of an epoch holds only while these stay the same.
        self._fixed = {
            "store": dataset.inputs_digest,
            "global_batch": None if self._buckets is None else batch_size * ranks,
        }
        self._done = self._resume_at = 0
        self._tasks = _TaskSampler()
        self._loader = DataLoader(
            _BatchDataset(dataset),
            batch_size=None,
            sampler=self._tasks,
            num_workers=workers,
            prefetch_factor=_PREFETCH_FACTOR if workers else None,
            collate_fn=_identity,
            pin_memory=torch.cuda.is_available(),
            persistent_workers=workers > 0,
            generator=torch.Generator(),  # or it would draw from the training loop's
        )

    def set_epoch(self, epoch: int) -> None:
        """Choose the next epoch. If a state was loaded for this same epoch, its position is kept."""
        if require_at_least(0, "epoch", epoch) != self.epoch:
            self.epoch, self._done, self._resume_at = int(epoch), 0, 0

    def state_dict(self) -> dict[str, Any]:
        """Return the position as plain data. It is the same on every rank."""
        return {"epoch": self.epoch, "records": self._done, **self._order, **self._fixed}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass go on after the last batch that the saved loader handed out."""
        if missing := self.state_dict().keys() - state.keys():
            raise UsageError(f"That is not the state of a packline loader: it lacks {min(missing)}.")
        if state["records"] and any(state[key] != value for key, value in self._fixed.items()):
            raise UsageError(
                "That state is from the middle of an epoch over other records, or with buckets of another global "
                "batch size: begin the epoch again with set_epoch."
            )
        self._order = {key: state[key] for key in self._order} | ({} if self._shards else {"window": 0})
        self.epoch, self._done, self._resume_at = state["epoch"], state["records"], state["records"]

    def _plan(self) -> BatchPlan:
        count, (seed, shuffles, window) = len(self.dataset), self._order.values()
        order = (
            shuffle_records(count, seed, self.epoch, self._shards, window) if shuffles else np.arange(count)
        )
        return BatchPlan(order, self._buckets, self._batch_size, self._ranks, self._drop_last)

    def __len__(self) -> int:
        """The number of batches in a whole epoch."""
        order = np.arange(len(self.dataset))
        return len(BatchPlan(order, self._buckets, self._batch_size, self._ranks, self._drop_last))

    def __iter__(self) -> Iterator[Any]:
        batches, epoch, start = self._plan(), self.epoch, self._resume_at
        self._done, self._resume_at = start, 0
        in_flight: deque[int] = deque()

        def tasks() -> Iterator[_Task]:
            for positions, end in batches.for_rank(self._rank, start):
                if prefetcher:
                    prefetcher.advance(self._done, end)
                in_flight.append(end)
                yield self._order["seed"], epoch, positions.tolist()

        streamed = self.dataset.stream
        with closing(Prefetcher(streamed, batches.order, start)) if streamed else nullcontext() as prefetcher:
            self._tasks.tasks_of_epoch = tasks()
            for batch in self._loader:
                self._done = in_flight.popleft()
                yield to_tensors(_copy_shared_images(batch))
        if self.epoch == epoch:
            self.set_epoch(epoch + 1)
