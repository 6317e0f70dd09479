"""Overlap calls that are mostly waiting: requests, and calls to workers."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def thread_map(
    work: Callable[[T], R],
    inputs: Iterable[T],
    threads: int = 16,
    has_room: Callable[[Sequence[T]], bool] | None = None,
) -> Generator[R, None, None]:
    """Results in the order of the inputs, which are drawn only a little ahead.

    `has_room` is given the inputs that are under way, and says whether another may start.
    """
    pool = ThreadPoolExecutor(threads)
    started: deque[Future[R]] = deque()
    under_way: deque[T] = deque()
    wait = True
    try:
        for one in inputs:
            started.append(pool.submit(work, one))
            under_way.append(one)
            while started and (len(started) >= 4 * threads or (has_room and not has_room(under_way))):
                under_way.popleft()
                yield started.popleft().result()
        while started:
            yield started.popleft().result()
    except KeyboardInterrupt:
        wait = False
        raise
    finally:
        # No work outlives an error, but nobody waits for it after Ctrl-C.
        pool.shutdown(wait, cancel_futures=True)


def thread_for_each(work: Callable[[T], object], inputs: Iterable[T], threads: int = 16) -> None:
    deque(thread_map(work, inputs, threads), maxlen=0)
