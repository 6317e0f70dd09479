"""Turn one chunk's items into images, on a worker."""

import secrets
from threading import Event
from typing import Any

from prefect import task

from packline.core.os_errors import explained
from packline.pipeline.chunks import Chunk
from packline.pipeline.resize import Order, Resized, render_chunk
from packline.pipeline.run import Job
from packline.pipeline.staging import Stage
from packline.tasks.policy import CACHED


def _key(context: Any, parameters: dict[str, Any]) -> str:
    """The digest covers the items and the recipe. The token ties the result to the stage that has its file."""
    entry, chunk = parameters["stage"].note.entry, parameters["chunk"]
    return f"resize-{entry.inputs}-{entry.token}-{chunk.start}-{chunk.stop}"


@task(task_run_name="resize {stage.name} {chunk}", cache_key_fn=_key, **CACHED)
@explained()
def resize(job: Job, stage: Stage, chunk: Chunk, queued: Event | None = None) -> Resized:
    order = Order(
        recipe=stage.recipe,
        target=stage.located,
        arrays=stage.listing.array_layout is not None,
        donors=stage.donors,
        remake=frozenset(rank for rank in stage.note.remake if chunk.start <= rank < chunk.stop),
    )
    items = list(stage.listing.chosen(stage.name, chunk.start, chunk.stop))
    place = job.chunk_place(stage, chunk.start)
    wait = job.workers_for(stage, items).queue(render_chunk, order, items, place, secrets.token_hex(8))
    if queued:
        queued.set()
    return wait()
