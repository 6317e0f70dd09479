"""Keeping Prefect's client quiet: off the console, and off the proxy for loopback."""

import contextlib
import logging
import os
import threading
import urllib.request
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from packline.server.prefect_internals import LOGGERS
from packline.server.server_process import LOOPBACK

_quiet: ContextVar[bool] = ContextVar("quiet", default=False)


def _shared(change: Callable[[], Iterator[None]]) -> Callable[[], contextlib.AbstractContextManager[None]]:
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


@contextlib.contextmanager
def quiet_console() -> Iterator[None]:
    """Stop Prefect's logs short of the console. The handlers that send them to a server sit lower down."""
    token = _quiet.set(True)
    try:
        with _divert_logs():
            yield
    finally:
        _quiet.reset(token)


class _OtherRunsOnly(logging.Handler):
    """Passes on the lines of the user's own flows and tasks, which may be running in other threads."""

    def __init__(self, logger: logging.Logger) -> None:
        super().__init__()
        self._onward = logging.Logger(logger.name)
        self._onward.handlers, self._onward.propagate = logger.handlers, logger.propagate
        self._onward.parent = logger.parent

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "flow_run_id") and not _quiet.get():
            self._onward.callHandlers(record)


@_shared
def _divert_logs() -> Iterator[None]:
    import prefect.main  # noqa: F401  (sets logging up, which would undo what follows)

    loggers = [logging.getLogger(name) for name in LOGGERS]
    before = [(logger.handlers, logger.propagate) for logger in loggers]
    for logger in loggers:
        logger.handlers, logger.propagate = [_OtherRunsOnly(logger)], False
    # While this is on, Prefect writes a failed upload of logs straight to standard error.
    raising, logging.raiseExceptions = logging.raiseExceptions, False
    try:
        yield
    finally:
        logging.raiseExceptions = raising
        for logger, state in zip(loggers, before, strict=True):
            logger.handlers, logger.propagate = state
