"""Keeping Prefect's client quiet: off the console, off the proxy for loopback, and prompt at exit."""

import asyncio
import concurrent.futures
import contextlib
import logging
import os
import threading
import urllib.request
from collections.abc import Callable, Iterator

from packline.server.server_process import LOOPBACK

_LOGGERS = ("prefect", "prefect._internal", "EventsWorker", "APILogWorker")
# A queue shrinks even when its server is gone, as items run out of retries, but slower than this.
_STALLED_ITEMS, _STALLED_SECONDS = 30, 3


def _shared(
    change: Callable[[], Iterator[None]],
) -> Callable[[], contextlib.AbstractContextManager[None]]:
    """A process-wide change for threads that overlap: the first in makes it, the last out undoes it."""
    lock = threading.Lock()
    undo = contextlib.ExitStack()
    users = 0

    @contextlib.contextmanager
    def held() -> Iterator[None]:
        nonlocal users
        with lock:
            if not users:
                undo.enter_context(contextlib.contextmanager(change)())
            users += 1
        try:
            yield
        finally:
            with lock:
                users -= 1
                if not users:
                    undo.close()

    return held


@_shared
def quiet_environment() -> Iterator[None]:
    """No analytics, and no proxy for loopback. Prefect reads both from the environment alone."""
    changes = {"DO_NOT_TRACK": "1"}
    proxies = urllib.request.getproxies_environment()
    if proxies.keys() - {"no"} and proxies.get("no") != "*":
        direct = ",".join(filter(None, [proxies.get("no"), LOOPBACK, "localhost"]))
        changes |= {"no_proxy": direct, "NO_PROXY": direct}
    before = {name: os.environ.get(name) for name in changes}
    os.environ.update(changes)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@_shared
def quiet_console() -> Iterator[None]:
    """Stop Prefect's logs short of the console. The handlers that send them to a server sit lower down."""
    import prefect.main  # noqa: F401  (sets logging up, which would undo what follows)

    loggers = [logging.getLogger(name) for name in _LOGGERS]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [logging.NullHandler()], False
    # While this is on, Prefect writes a failed upload of logs straight to standard error.
    raising, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        yield
    finally:
        logging.raiseExceptions = raising
        for logger, state in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = state


def flush_logs_and_events() -> None:
    """Send what Prefect has queued, and drop it once the server stops taking any.

    Left alone, Prefect does this at interpreter exit, and retries each item for as long as it likes.
    It has no public way to give up, hence the private names. Should they change, it is left alone.
    """
    with contextlib.suppress(Exception):
        _drain_workers()


def _drain_workers() -> None:
    from prefect._internal.concurrency.services import _active_services
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in list(_active_services):
        if not isinstance(worker, EventsWorker | APILogWorker) or not worker._handed_out:
            continue
        drained = worker._drain()
        while True:
            waiting = worker._queue.qsize()
            concurrent.futures.wait([drained], _STALLED_SECONDS)
            if drained.done() or waiting - worker._queue.qsize() < _STALLED_ITEMS:
                break
        if not drained.done() and worker._loop is not None:
            worker._loop.call_soon_threadsafe(_cancel_task_of, worker)
            with contextlib.suppress(TimeoutError):
                drained.result(_STALLED_SECONDS)


def _cancel_task_of(worker: object) -> None:
    for task in asyncio.all_tasks():
        frame = getattr(task.get_coro(), "cr_frame", None)
        if frame is not None and frame.f_locals.get("self") is worker:
            task.cancel()
