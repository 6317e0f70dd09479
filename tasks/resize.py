"""Turn one chunk's items into images, on the workers."""

from threading import Event
from typing import Any

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.resize.chunks import Chunk
from packline.pipeline.resize.dispatch import queue_chunk
from packline.pipeline.resize.worker import ResizeReceipt
from packline.pipeline.run import Run
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import CACHED


def _key(context: Any, parameters: dict[str, Any]) -> str:
    """The digest covers the items and the recipe. The token ties the result to the folder that has its file."""
    entry, chunk = parameters["store"].entry, parameters["chunk"]
    return f"resize-{entry.inputs}-{entry.token}-{chunk.start}-{chunk.stop}-{len(chunk.pieces)}"


@task(task_run_name="resize {store.name} {chunk}", cache_key_fn=_key, **CACHED)
@translate_os_errors()
def resize(run: Run, store: StagedStore, chunk: Chunk, queued: Event | None = None) -> ResizeReceipt:
    wait = queue_chunk(run, store, chunk)
    if queued:
        queued.set()
    return wait()
