"""Seed the random generators for each record, so that its augmentation does not depend on the worker."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import xxhash

from packline.imaging.augment.fused import FusedTransforms
from packline.imaging.augment.pipeline import Pipeline


def seed_record(transform: Any, seed: int, epoch: int, position: int) -> None:
    record_seed = xxhash.xxh3_64_intdigest(b"%d %d %d" % (seed, epoch, position))
    random.seed(record_seed)
    if isinstance(transform, FusedTransforms):
        if not transform.rest:
            return
        # The fused steps draw from `random`, and the rest must not draw the same numbers.
        transform, record_seed = transform.rest, record_seed ^ 1
    if isinstance(transform, Pipeline):
        transform.seed(record_seed)
    np.random.seed(record_seed % 2**32)
    torch.default_generator.manual_seed(record_seed)


@contextmanager
def preserve_random_state() -> Iterator[None]:
    """Restore the global generators afterwards: with no workers, the training loop uses them too."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
