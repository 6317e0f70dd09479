"""Workers on an existing Dask cluster. Only the calls travel through it: pixels go by shared storage."""

import functools
import pickle
import secrets
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, Concatenate, ParamSpec, TypeVar

from packline.core.errors import TransientError, UsageError, import_extra
from packline.core.pixel_settings import PIXEL_VERSION
from packline.storage import location
from packline.workers import dask_worker
from packline.workers.crash_marker import CrashMarker
from packline.workers.fork_server import Stopped
from packline.workers.pool import Workers

P = ParamSpec("P")
T = TypeVar("T")

_CONNECT_SECONDS = 10
_WORKERLESS_SECONDS = 60


class Cluster(Workers):
    def __init__(self, address: str, step_seconds: float) -> None:
        self._dask = import_extra("distributed", "dask")
        self._address, self._step_seconds = address, step_seconds
        self._run_id = secrets.token_hex(8)
        self._closed = threading.Event()
        try:
            self._client = self._dask.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError, RuntimeError, TypeError):
            raise UsageError(
                f"No Dask scheduler answers at {address}: start `dask scheduler`, or check the address."
            ) from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            self._client.close()
            raise UsageError(
                f"The cluster has no workers: start some with `dask worker {address}`."
            ) from None
        self.size: int = sum(self._client.nthreads().values())

    def check_shared(self, source: str, folder: str) -> None:
        """Refuse to start unless every worker runs this packline, sees the source, and shares the folder."""
        probe = f"{folder}/probe"
        location.write(probe, self._run_id.encode())
        try:
            answers = self._client.run(
                dask_worker.look, source, probe, self._run_id, PIXEL_VERSION, on_error="return"
            )
        except Exception as error:
            answers = {"": error}
        finally:
            location.remove(probe)
        for worker, answer in answers.items():
            if isinstance(answer, Exception):
                answer = (
                    f"cannot run packline ({type(answer).__name__}): install the same version on every worker"
                )
            if answer:
                raise UsageError(f"{f'The worker {worker}' if worker else 'A worker'} {answer}.")

    def queue(
        self, function: Callable[Concatenate[CrashMarker, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Callable[[], T]:
        assert not kwargs
        with self._translate_errors():
            call = dask_worker.packed_call(self._run_id, self._step_seconds, function, args)
            future = self._client.submit(pickle.loads, call, key=f"packline-{secrets.token_hex(16)}")
        return functools.partial(self._result_of, future)

    def _result_of(self, future: Any) -> Any:
        with self._translate_errors():
            result, error = self._wait_for(future)
        if error is not None:
            raise error
        return result

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if self._closed.is_set():
                raise Stopped("The run has stopped.") from None
            raise TransientError(f"The cluster at {self._address} failed a call ({error!s:.200}).") from error

    def _wait_for(self, future: Any) -> Any:
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        had_workers = time.monotonic()
        while not done.wait(1):
            if self._closed.is_set():
                raise Stopped
            if time.monotonic() - had_workers > _WORKERLESS_SECONDS:
                if not self._client.nthreads():
                    future.cancel()
                    raise TimeoutError("it has lost all its workers")
                had_workers = time.monotonic()
        return future.result()

    def close(self) -> None:
        self._closed.set()
        with suppress(Exception):
            self._client.run(dask_worker.end, self._run_id, callback_timeout=5)
        with suppress(Exception):
            self._client.close(timeout=5)
