"""What runs inside a Dask worker. Its calls go to child processes, so that an image cannot kill or hang it."""

import pickle
import threading
from collections.abc import Callable
from typing import Any

from packline.core.errors import PacklineError
from packline.core.pixel_settings import PIXEL_VERSION
from packline.storage import location
from packline.workers.fork_server import Stopped
from packline.workers.pool import Pool

# A run that was killed cannot say so. Its children end when it has been silent this long.
_IDLE_SECONDS = 30
# Dask's threads bound the calls at once, and a pool starts no more children than that.
_MOST_CHILDREN = 1024

_lock = threading.Lock()
_pools: dict[str, Pool] = {}
_busy: dict[str, int] = {}
_timers: dict[str, threading.Timer] = {}
_ended: set[str] = set()


class _RunWhenLoaded:
    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return run, self._arguments


def packed_call(
    run_id: str, step_seconds: float, function: Callable[..., Any], args: tuple[Any, ...]
) -> bytes:
    """Bytes on which `pickle.loads` makes the call.

    The scheduler loads each task's function and searches its arguments. This way it needs no packline.
    """
    return pickle.dumps(_RunWhenLoaded(run_id, step_seconds, pickle.dumps((function, args))))


def run(run_id: str, step_seconds: float, call: bytes) -> tuple[Any, Exception | None]:
    function, args = pickle.loads(call)
    with _lock:
        if run_id in _ended:
            return None, Stopped("The run has stopped.")
        if run_id not in _pools:
            _pools[run_id] = Pool(_MOST_CHILDREN, step_seconds)
        pool, _busy[run_id] = _pools[run_id], _busy.get(run_id, 0) + 1
        if timer := _timers.pop(run_id, None):
            timer.cancel()
    try:
        return pool.run(function, *args), None
    except Exception as error:
        return None, error
    finally:
        with _lock:
            _busy[run_id] -= 1
            if not _busy[run_id]:
                timer = _timers[run_id] = threading.Timer(_IDLE_SECONDS, _close_if_idle, [run_id])
                timer.daemon = True
                timer.start()


def _close_if_idle(run_id: str) -> None:
    with _lock:
        if _busy.get(run_id) == 0:
            del _busy[run_id]
            _timers.pop(run_id, None)
            if pool := _pools.pop(run_id, None):
                pool.close()


def end(run_id: str) -> None:
    with _lock:
        _ended.add(run_id)
        if pool := _pools.pop(run_id, None):
            pool.close()


def look(source: str, probe: str, run_id: str, pixel_version: int) -> str | None:
    """Half a sentence on why this worker cannot take part, or None."""
    if pixel_version != PIXEL_VERSION:
        return "has another version of packline: install the same one everywhere"
    advice = "mount it at the same path on every worker, or use object storage"
    try:
        if not location.exists(source):
            return f"cannot see the source {source}: {advice}"
        if not location.exists(probe) or location.read(probe) != run_id.encode():
            return f"does not share the output's storage ({probe.rpartition('/')[0]}): {advice}"
    except (PacklineError, OSError) as error:
        return f"cannot reach the storage ({str(error).rstrip('.')})"
    return None
