"""Run calls that mostly wait, such as requests and calls to workers, on threads."""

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
    """Map `work` over the inputs on threads, in order. Inputs are read only a little ahead.

    `has_room` is given the inputs that are running, and says whether another may start.
    """
    pool = ThreadPoolExecutor(threads)
    started: deque[Future[R]] = deque()
    running: deque[T] = deque()
    wait = True
    try:
        for one in inputs:
            started.append(pool.submit(work, one))
            running.append(one)
            while started and (len(started) >= 4 * threads or (has_room and not has_room(running))):
                running.popleft()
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
