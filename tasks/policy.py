"""What all tasks share: when to retry, and how results are cached."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from prefect import Task
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.filesystems import LocalFileSystem
from prefect.serializers import JSONSerializer

from packline.core.errors import TransientError
from packline.core.os_errors import translate_os_errors
from packline.server.prefect_internals import make_unnamed_storage

P = ParamSpec("P")
T = TypeVar("T")

# Pickle, Prefect's default, would let a copied output folder run code.
_SERIALIZER = JSONSerializer()


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


_RETRIED: dict[str, Any] = {
    "retries": 3,
    "retry_delay_seconds": [0.2, 1, 3],
    "retry_condition_fn": _is_transient,
}
CACHED: dict[str, Any] = {**_RETRIED, "persist_result": True, "result_serializer": _SERIALIZER}


def make_task(function: Callable[P, T], run_name: str, **options: Any) -> Task[P, T]:
    """Make a task that is retried and not cached."""
    options = {**_RETRIED, "cache_policy": NO_CACHE, "persist_result": False, **options}
    return Task(translate_os_errors()(function), run_name.split()[0], task_run_name=run_name, **options)


def make_result_storage(cache: Path) -> Path | LocalFileSystem:
    """Prefect writes a result's full path into it as UTF-8, unless the storage is a saved block."""
    return cache if str(cache.resolve()).isprintable() else make_unnamed_storage(cache)


def drop_unsafe_results(cache: Path) -> None:
    """Prefect lets a stored result name its own decoder, so only those in our own plain form may stay."""
    expected = _SERIALIZER.model_dump(mode="json")
    for path in cache.glob("*"):
        try:
            record = json.loads(path.read_bytes())
            receipt = json.loads(record["result"])
            is_plain = all(isinstance(value, str | int) and key[0] != "_" for key, value in receipt.items())
            if is_plain and record["metadata"]["serializer"] == expected:
                continue
        except (ValueError, LookupError, TypeError, AttributeError):
            pass
        path.unlink()
