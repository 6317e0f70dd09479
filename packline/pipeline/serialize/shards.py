"""Write whole shards, in a worker, from chunks whose records have been given their positions."""

import itertools
from collections.abc import Iterator, Sequence

from packline.formats.containers.shards import ShardPlace, split_key
from packline.formats.sharded import ShardWriter
from packline.pipeline.resize.chunk_file import read_results, read_values
from packline.storage import location
from packline.workers.crash_marker import CrashMarker


def write_shards(
    marker: CrashMarker,
    writer: ShardWriter,
    chunks: Sequence[tuple[str, str]],
    ranks: range,
    first_shard: int,
    first_position: int,
    folder: str,
    nonce: str,
) -> int:
    """Each chunk is its location and its checksum. The ranks start where a shard does. Returns their count."""
    cutter = writer.shard_cutter(ShardPlace(first_shard))

    def values() -> Iterator[bytes]:
        for where, checksum in chunks:
            results = read_results(where, checksum)
            for result, own in zip(results, read_values(where, results), strict=True):
                if result.rank in ranks:
                    yield from own

    written, position = 0, first_position
    for shard, members in itertools.groupby(values(), lambda value: split_key(cutter.place(len(value)))[0]):
        draft = location.make_draft_path(f"{folder}/{shard}", nonce)
        try:
            with draft.open("wb") as file:
                counted = itertools.count(position)
                cutter.shard_format.write(
                    file, position, (value for value, _ in zip(members, counted, strict=False))
                )
                position = next(counted)
            location.put(draft, f"{folder}/{shard}", durable=True)
        finally:
            draft.unlink(missing_ok=True)
        written += 1
    return written
