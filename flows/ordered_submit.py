"""Start tasks so that the workers get their calls in the order of the flow.

The flow takes results oldest first. If a later call overtook one, the flow would wait for both, and workers idle.
"""

from threading import Event
from typing import Any, TypeVar

from prefect import Task
from prefect.futures import PrefectFuture

T = TypeVar("T")


def submit_in_order(task: Task[..., T], *args: Any) -> PrefectFuture[T]:
    """Return once the task has set its `queued` event, or has ended without: from the cache, or in an error."""
    queued = Event()
    future: PrefectFuture[T] = task.submit(*args, queued=queued)
    future.add_done_callback(lambda _: queued.set())
    queued.wait()
    return future
