"""The middle of a pack or a repair: resize, serialize and verify each staged store."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.futures import PrefectFuture

from packline.core.errors import DataError
from packline.flows.ordered_submit import submit_in_order
from packline.flows.shard_writes import ShardWrites
from packline.pipeline.chunk_file import ChunkLost, remove_chunk
from packline.pipeline.chunks import Chunk, cut, most_in_flight
from packline.pipeline.resize import Resized
from packline.pipeline.run import Job
from packline.pipeline.scan import stopped, too_many_rejects
from packline.pipeline.serialize import first_receipt
from packline.pipeline.staging import StagedStore, StagingBroken
from packline.tasks.deduplicate import deduplicate
from packline.tasks.policy import drop_unsafe_results, storage_at
from packline.tasks.resize import resize
from packline.tasks.serialize import serialize
from packline.tasks.verify import verify


class _Build:
    """One try at one stage. Its tasks are called from the flow itself, so each is cached as it ends."""

    def __init__(self, job: Job, stage: StagedStore) -> None:
        self.job, self.stage = job, stage
        self.receipt = first_receipt(stage)
        self.broken: DataError | None = None
        drop_unsafe_results(stage.folder.cache)
        self._resize = resize.with_options(result_storage=storage_at(stage.folder.cache))
        self._serialize = serialize.with_options(result_storage=storage_at(stage.folder.cache))
        self._shards = ShardWrites(job, stage) if stage.is_sharded else None
        job.rejected[stage.name] = 0

    def start(self, chunk: Chunk) -> PrefectFuture[Resized]:
        return submit_in_order(self._resize, self.job, self.stage, chunk)

    def finish(self, chunk: Chunk, future: PrefectFuture[Resized]) -> None:
        resized = future.result()
        if future.state.name != "Cached":
            self.job.decoded[self.stage.name] += resized["decoded"]
        elif resized["is_retryable"]:
            resized = self._resize_again(chunk)
        if self.broken:
            return
        with self._noting_breakage():
            try:
                self.receipt = self._serialize(self.job, self.stage, chunk, resized, self.receipt)
            except ChunkLost:
                resized = self._resize_again(chunk)
                self.receipt = self._serialize(self.job, self.stage, chunk, resized, self.receipt)
            if self._shards:
                self._shards.add(chunk, resized["checksum"], self.receipt)
            else:
                remove_chunk(self.job.chunk_place(self.stage, chunk.start))
        self.job.rejected[self.stage.name] += resized["rejected"]
        self.job.watcher.advance(chunk.stop - chunk.start)

    def _resize_again(self, chunk: Chunk) -> Resized:
        resized = self._resize.with_options(refresh_cache=True)(self.job, self.stage, chunk)
        self.job.decoded[self.stage.name] += resized["decoded"]
        return resized

    @contextmanager
    def _noting_breakage(self) -> Iterator[None]:
        try:
            yield
        except (ChunkLost, StagingBroken) as error:
            self.broken = self.broken or error

    def write_rest(self) -> None:
        """Also before a stop, so that the next run finds all finished records in the stage."""
        if self._shards:
            with self._noting_breakage():
                self._shards.finish(self.receipt)

    def verify(self) -> None:
        if not self.broken:
            with self._noting_breakage():
                verify(self.job, self.stage, self.receipt["position"])


def build(job: Job) -> None:
    _build_whole(job, job.stages)
    while any(stage.drops_duplicates for stage in job.planned) and (stages := deduplicate(job)):
        _build_whole(job, stages)


def _build_whole(job: Job, stages: list[StagedStore]) -> None:
    """A stage that an earlier run left damaged is built once more."""
    broken = _build(job, stages)
    if broken:
        for one in broken:
            job.destination.gather_shards(one.stage.note.entry.token)
            one.stage.begin_again()
        if broken := _build(job, [one.stage for one in broken]):
            raise stopped(job, str(broken[0].broken))


def _build(job: Job, stages: list[StagedStore]) -> list[_Build]:
    job.begin("resize", sum(stage.items for stage in stages))
    builds = [_Build(job, stage) for stage in stages]
    # A bounded number of chunks is in flight, so they take little room beside the store.
    in_flight: deque[tuple[_Build, Chunk, PrefectFuture[Resized]]] = deque()

    def finish_oldest() -> None:
        one, chunk, future = in_flight.popleft()
        one.finish(chunk, future)

    for one in builds:
        for chunk in cut(one.stage):
            if one.broken or job.has_too_many_rejects():
                break
            in_flight.append((one, chunk, one.start(chunk)))
            if len(in_flight) == most_in_flight(job.width):
                finish_oldest()
    while in_flight:
        finish_oldest()
    for one in builds:
        one.write_rest()
    if job.has_too_many_rejects():
        raise too_many_rejects(job)
    for one in builds:
        one.verify()
    return [one for one in builds if one.broken]
