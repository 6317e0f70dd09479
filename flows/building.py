"""The middle of a pack or a repair: resize, serialize and verify each staged store."""

from collections import deque

from prefect.futures import PrefectFuture

from packline.errors import DataError
from packline.packing.chunk_file import ChunkLost
from packline.packing.chunks import Chunk, cut
from packline.packing.finishing import stopped, too_many_rejects
from packline.packing.job import Job
from packline.packing.rendering import Resized
from packline.packing.serializing import Serialized
from packline.packing.stage import Stage, StageBroken
from packline.tasks.policy import drop_unsafe_results
from packline.tasks.resize import resize
from packline.tasks.serialize import serialize
from packline.tasks.verify import verify


class _Build:
    """One try at one stage. Its tasks are called from the flow itself, so each is cached as it ends."""

    def __init__(self, job: Job, stage: Stage) -> None:
        self.job, self.stage = job, stage
        self.receipt = Serialized(position=0, nonce=stage.note.entry.token)
        self.broken: DataError | None = None
        drop_unsafe_results(stage.folder.cache)
        self._resize = resize.with_options(result_storage=stage.folder.cache)
        self._serialize = serialize.with_options(result_storage=stage.folder.cache)
        job.rejected[stage.name] = 0

    def start(self, chunk: Chunk) -> PrefectFuture[Resized]:
        return self._resize.submit(self.job, self.stage, chunk)

    def finish(self, chunk: Chunk, future: PrefectFuture[Resized]) -> None:
        resized = future.result()
        if future.state.name != "Cached":
            self.job.decoded[self.stage.name] += resized["decoded"]
        elif resized["may_pass"]:
            resized = self._resize_again(chunk)
        if self.broken:
            return
        try:
            try:
                self.receipt = self._serialize(self.job, self.stage, chunk, resized, self.receipt)
            except ChunkLost:
                resized = self._resize_again(chunk)
                self.receipt = self._serialize(self.job, self.stage, chunk, resized, self.receipt)
        except (ChunkLost, StageBroken) as error:
            self.broken = error
        self.stage.folder.chunk(chunk.start).unlink(missing_ok=True)
        self.job.rejected[self.stage.name] += resized["rejected"]
        self.job.watcher.advance(chunk.stop - chunk.start)

    def _resize_again(self, chunk: Chunk) -> Resized:
        resized = self._resize.with_options(refresh_cache=True)(self.job, self.stage, chunk)
        self.job.decoded[self.stage.name] += resized["decoded"]
        return resized

    def verify(self) -> None:
        if not self.broken:
            try:
                verify(self.job, self.stage, self.receipt["position"])
            except StageBroken as error:
                self.broken = error


def build(job: Job) -> None:
    """A stage that an earlier run left damaged is built once more."""
    broken = _build(job, job.stages)
    if broken:
        for one in broken:
            one.stage.begin_again()
        if broken := _build(job, [one.stage for one in broken]):
            raise stopped(job, str(broken[0].broken))


def _build(job: Job, stages: list[Stage]) -> list[_Build]:
    job.watcher.begin("resize", sum(stage.items for stage in stages))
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
            if len(in_flight) > 2 * job.workers.size:
                finish_oldest()
    while in_flight:
        finish_oldest()
    if job.has_too_many_rejects():
        raise too_many_rejects(job)
    for one in builds:
        one.verify()
    return [one for one in builds if one.broken]
