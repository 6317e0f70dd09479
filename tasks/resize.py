"""Turn one chunk's items into images, on a worker."""

import secrets
from threading import Event
from typing import Any

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.chunks import Chunk
from packline.pipeline.resize import Resized, ResizeRequest, resize_chunk
from packline.pipeline.run import Job
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import CACHED


def _key(context: Any, parameters: dict[str, Any]) -> str:
    """The digest covers the items and the recipe. The token ties the result to the stage that has its file."""
    entry, chunk = parameters["stage"].note.entry, parameters["chunk"]
    return f"resize-{entry.inputs}-{entry.token}-{chunk.start}-{chunk.stop}"


@task(task_run_name="resize {stage.name} {chunk}", cache_key_fn=_key, **CACHED)
@translate_os_errors()
def resize(job: Job, stage: StagedStore, chunk: Chunk, queued: Event | None = None) -> Resized:
    order = ResizeRequest(
        recipe=stage.recipe,
        target=stage.located,
        arrays=stage.listing.array_layout is not None,
        donors=stage.donors,
        remake=frozenset(rank for rank in stage.note.remake if chunk.start <= rank < chunk.stop),
    )
    items = list(stage.listing.chosen(stage.name, chunk.start, chunk.stop))
    place = job.chunk_place(stage, chunk.start)
    wait = job.workers_for(stage, items).queue(resize_chunk, order, items, place, secrets.token_hex(8))
    if queued:
        queued.set()
    return wait()
