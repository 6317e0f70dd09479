"""Give each record its own random numbers, whichever worker it falls to."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import xxhash

from packline.imaging.augment.pipeline import Pipeline


def seed_record(transform: Any, seed: int, epoch: int, position: int) -> None:
    own = xxhash.xxh3_64_intdigest(b"%d %d %d" % (seed, epoch, position))
    if isinstance(transform, Pipeline):
        transform.seed(own)
    random.seed(own)
    np.random.seed(own % 2**32)
    torch.default_generator.manual_seed(own)


@contextmanager
def keeping_random_state() -> Iterator[None]:
    """With no workers, the generators are the training loop's own."""
    states = random.getstate(), np.random.get_state(), torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        torch.set_rng_state(states[2])
