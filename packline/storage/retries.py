"""Try one request again after a passing fault."""

import random
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from packline.core.errors import TransientError

T = TypeVar("T")

_TRIES = 10
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 8.0
# Not the shared generator, whose sequence a caller may have seeded.
_jitter = random.SystemRandom()


class RetryableError(Exception):
    """Its text names the kind of fault, and quotes nothing from the request or the answer."""


def retry(url: str, attempt: Callable[[], T]) -> T:
    for tries in range(1, _TRIES + 1):
        try:
            return attempt()
        except RetryableError as fault:
            last = str(fault)
        if tries < _TRIES:
            sleep(min(_FIRST_PAUSE * 2 ** (tries - 1), _LONGEST_PAUSE) * _jitter.uniform(0.5, 1))
    raise TransientError(
        f"A request for {url} failed {_TRIES} times ({last}). Run the same command again: finished work is kept."
    )
