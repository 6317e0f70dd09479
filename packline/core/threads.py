"""Overlap requests, which are mostly waiting."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def concurrently(work: Callable[[T], R], inputs: Iterable[T], threads: int = 16) -> Iterator[R]:
    """Results in the order of the inputs, which are drawn only a little ahead. No work outlives an error."""
    pool = ThreadPoolExecutor(threads)
    started: deque[Future[R]] = deque()
    try:
        for one in inputs:
            started.append(pool.submit(work, one))
            if len(started) >= 4 * threads:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def for_each(work: Callable[[T], object], inputs: Iterable[T], threads: int = 16) -> None:
    deque(concurrently(work, inputs, threads), maxlen=0)
