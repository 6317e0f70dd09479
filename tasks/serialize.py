"""Add one chunk to its staged store."""

from typing import Any

from prefect import task

from packline.faults import explained
from packline.packing.chunks import Chunk
from packline.packing.job import Job
from packline.packing.rendering import Resized
from packline.packing.serializing import Serialized, add_chunk
from packline.packing.stage import Stage
from packline.recipe.content import digest_of
from packline.tasks.policy import CACHED


def _key(context: Any, parameters: dict[str, Any]) -> str:
    """Chained to the chunk before, so a hit means that the stage holds everything up to here."""
    return f"serialize-{digest_of([parameters['resized']['checksum'], parameters['before']])}"


@task(task_run_name="serialize {stage.name} {chunk}", cache_key_fn=_key, **CACHED)
@explained()
def serialize(job: Job, stage: Stage, chunk: Chunk, resized: Resized, before: Serialized) -> Serialized:
    path = stage.folder.chunk(chunk.start)
    return job.writer.run(
        add_chunk, stage.located, path, resized["checksum"], chunk.start, before["position"]
    )
