"""Lend a few things to many threads, strictly in the order they asked.

`queue.Queue` won't do: a thread that has just arrived can take what a waiting one was woken for.
"""

import threading
from collections import deque
from collections.abc import Iterable
from concurrent.futures import Future
from typing import Generic, TypeVar

T = TypeVar("T")


class FairPool(Generic[T]):
    def __init__(self, things: Iterable[T]) -> None:
        self._lock = threading.Lock()
        self._free = list(things)
        self._waiting: deque[Future[T]] = deque()

    def ask(self) -> Future[T]:
        """Join the line without waiting. Of several free things, the one given back last is lent."""
        turn: Future[T] = Future()
        with self._lock:
            if self._free:
                turn.set_result(self._free.pop())
            else:
                self._waiting.append(turn)
        return turn

    def give_back(self, thing: T) -> None:
        with self._lock:
            if self._waiting:
                self._waiting.popleft().set_result(thing)
            else:
                self._free.append(thing)

    def wait(self, turn: Future[T]) -> T:
        try:
            return turn.result()
        except BaseException:
            # An interrupted thread passes its turn on, or those behind it would wait for ever.
            with self._lock:
                is_waiting = turn in self._waiting
                if is_waiting:
                    self._waiting.remove(turn)
            if not is_waiting:
                self.give_back(turn.result())
            raise
