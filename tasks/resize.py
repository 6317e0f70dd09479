"""Turn one chunk's items into images, on a worker."""

import secrets
from dataclasses import replace
from threading import Event
from typing import Any

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.chunks import Chunk
from packline.pipeline.resize import Resized, resize_chunk
from packline.pipeline.resizer import ResizeRequest
from packline.pipeline.run import Run
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import CACHED


def _key(context: Any, parameters: dict[str, Any]) -> str:
    """The digest covers the items and the recipe. The token ties the result to the folder that has its file."""
    entry, chunk = parameters["store"].entry, parameters["chunk"]
    return f"resize-{entry.inputs}-{entry.token}-{chunk.start}-{chunk.stop}"


@task(task_run_name="resize {store.name} {chunk}", cache_key_fn=_key, **CACHED)
@translate_os_errors()
def resize(run: Run, store: StagedStore, chunk: Chunk, queued: Event | None = None) -> Resized:
    items = list(store.listing.chosen(store.name, chunk.start, chunk.stop))
    remake = frozenset(rank for rank in store.remake if chunk.start <= rank < chunk.stop)
    request = replace(ResizeRequest.of(store), donors=store.donors, remake=remake)
    where, nonce = run.chunk_location(store, chunk.start), secrets.token_hex(8)
    wait = run.workers_for(store, items).queue(resize_chunk, request, items, where, nonce)
    if queued:
        queued.set()
    return wait()
