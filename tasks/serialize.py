"""Add chunks to their staged store."""

import secrets
from threading import Event
from typing import Any

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.dataset.digests import digest_of
from packline.pipeline.chunks import Chunk
from packline.pipeline.resize import Resized
from packline.pipeline.run import Job
from packline.pipeline.serialize import Serialized, add_chunk
from packline.pipeline.staging import StagedStore
from packline.pipeline.write_shards import write_shards
from packline.tasks.policy import CACHED


def _key(context: Any, parameters: dict[str, Any]) -> str:
    """Chained to the chunk before, so a hit means that the stage holds everything up to here."""
    return f"serialize-{digest_of([parameters['resized']['checksum'], parameters['before']])}"


@task(task_run_name="serialize {stage.name} {chunk}", cache_key_fn=_key, **CACHED)
@translate_os_errors()
def serialize(job: Job, stage: StagedStore, chunk: Chunk, resized: Resized, before: Serialized) -> Serialized:
    place = job.chunk_place(stage, chunk.start)
    return job.writer.run(add_chunk, stage.located, place, resized["checksum"], before)


def _shards_key(context: Any, parameters: dict[str, Any]) -> str:
    return f"shards-{digest_of([parameters['receipt'], parameters['ranks']])}"


@task(task_run_name="write {stage.name} shards from {first_shard}", cache_key_fn=_shards_key, **CACHED)
@translate_os_errors()
def write(
    job: Job,
    stage: StagedStore,
    checksums: dict[int, str],
    ranks: tuple[int, int],
    first_shard: int,
    first_position: int,
    receipt: Serialized,
    queued: Event,
) -> dict[str, int]:
    """Write the shards that `serialize` has filled. `checksums` has those of their chunks, by first rank."""
    chunks = [(job.chunk_place(stage, start), checksum) for start, checksum in checksums.items()]
    folder, nonce = f"{job.shared(stage)}/store", secrets.token_hex(8)
    wait = (job.cluster or job.workers).queue(
        write_shards, stage.located, chunks, range(*ranks), first_shard, first_position, folder, nonce
    )
    queued.set()
    return {"shards": wait()}
