"""What all tasks share: when to retry, and how results are cached."""

import json
from pathlib import Path
from typing import Any

from prefect.cache_policies import NO_CACHE
from prefect.client.schemas import State
from prefect.filesystems import LocalFileSystem
from prefect.serializers import JSONSerializer

from packline.core.errors import TransientError
from packline.server.prefect_internals import posing_as_saved_block

# Pickle, Prefect's default, would let a copied output folder run code.
_SERIALIZER = JSONSerializer()


def _is_transient(task: Any, task_run: Any, state: State[Any]) -> bool:
    return isinstance(state.data, TransientError)


_RETRIED: dict[str, Any] = {
    "retries": 3,
    "retry_delay_seconds": [0.2, 1, 3],
    "retry_condition_fn": _is_transient,
}
UNCACHED: dict[str, Any] = {**_RETRIED, "cache_policy": NO_CACHE, "persist_result": False}
CACHED: dict[str, Any] = {**_RETRIED, "persist_result": True, "result_serializer": _SERIALIZER}


def storage_at(cache: Path) -> Path | LocalFileSystem:
    """Prefect writes a result's full path into it as UTF-8, unless the storage is a saved block."""
    return cache if str(cache.resolve()).isprintable() else posing_as_saved_block(cache)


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
