"""Add chunks to their staged store."""

import secrets
from threading import Event
from typing import Any, cast

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.dataset.digests import hash_json
from packline.formats.sharded import ShardWriter
from packline.pipeline.resize.chunks import Chunk
from packline.pipeline.resize.dispatch import locate_pieces
from packline.pipeline.resize.worker import ResizeReceipt
from packline.pipeline.run import Run
from packline.pipeline.serialize.shards import write_shards
from packline.pipeline.serialize.writer import SerializeReceipt, add_chunk
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import CACHED


def _key(context: Any, parameters: dict[str, Any]) -> str:
    """Chained to the chunk before, so a hit means that the store holds everything up to here."""
    return f"serialize-{hash_json([parameters['resized']['checksum'], parameters['before']])}"


@task(task_run_name="serialize {store.name} {chunk}", cache_key_fn=_key, **CACHED)
@translate_os_errors()
def serialize(
    run: Run, store: StagedStore, chunk: Chunk, resized: ResizeReceipt, before: SerializeReceipt
) -> SerializeReceipt:
    return run.writer.run(add_chunk, store.target, locate_pieces(run, store, chunk, resized), before)


def _shards_key(context: Any, parameters: dict[str, Any]) -> str:
    return f"shards-{hash_json([parameters['receipt'], parameters['ranks']])}"


@task(task_run_name="write {store.name} shards from {first_shard}", cache_key_fn=_shards_key, **CACHED)
@translate_os_errors()
def write(
    run: Run,
    store: StagedStore,
    checksums: dict[int, str],
    ranks: tuple[int, int],
    first_shard: int,
    first_position: int,
    receipt: SerializeReceipt,
    queued: Event,
) -> dict[str, int]:
    """Write the shards that `serialize` has filled. `checksums` has those of their pieces, by first rank."""
    chunks = [(run.chunk_location(store, start), checksum) for start, checksum in checksums.items()]
    folder, nonce = f"{run.shared_folder(store)}/store", secrets.token_hex(8)
    writer, place = cast(ShardWriter, store.target.writer()), (range(*ranks), first_shard, first_position)
    wait = (run.cluster or run.workers).queue(write_shards, writer, chunks, *place, folder, nonce)
    queued.set()
    return {"shards": wait()}
