"""The middle of a pack or a repair: download, resize, serialize and verify each staged store."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any

from prefect.futures import PrefectFuture
from prefect.utilities.annotations import opaque

from packline.core.errors import DataError
from packline.flows.ordered_submit import submit_in_order
from packline.flows.shard_writes import ShardWrites
from packline.pipeline.download.stage import has_urls
from packline.pipeline.replan import needs_review
from packline.pipeline.resize.chunk_file import ChunkLost, remove_chunk
from packline.pipeline.resize.chunks import Chunk, cut_chunks, has_room
from packline.pipeline.resize.worker import ResizeReceipt
from packline.pipeline.run import Run
from packline.pipeline.scan.run_report import report_stop, report_too_many_rejects
from packline.pipeline.serialize.writer import first_receipt
from packline.pipeline.stage_results import BuildResult, Plan
from packline.pipeline.staging import StagedStore, StagingDamaged
from packline.tasks.policy import drop_unsafe_results, make_result_storage
from packline.tasks.resize import resize
from packline.tasks.serialize import serialize
from packline.tasks.stages import deduplicate, download, review, verify


class _StoreBuild:
    """One attempt to build one store. The flow itself calls its tasks, so that each is cached as it ends."""

    def __init__(self, run: Run, store: StagedStore) -> None:
        self._run, self.store = run, store
        # Without `opaque`, Prefect searches the whole store for futures on every chunk.
        self._argument: Any = opaque(store)
        self._receipt = first_receipt(store.entry.token)
        self.decoded = self.rejected = 0
        self._first: PrefectFuture[ResizeReceipt] | None = None
        self._first_seconds: float | None = None
        self.broken: DataError | None = None
        drop_unsafe_results(store.folder.cache)
        self._resize = resize.with_options(result_storage=make_result_storage(store.folder.cache))
        self._serialize = serialize.with_options(result_storage=make_result_storage(store.folder.cache))
        self._shards = ShardWrites(run, store) if store.is_sharded else None

    def start(self, chunk: Chunk) -> PrefectFuture[ResizeReceipt]:
        future = submit_in_order(self._resize, self._run, self._argument, chunk)
        self._first = self._first or future
        return future

    def time_first_chunk(self) -> float:
        if self._first_seconds is None:
            assert self._first
            self._first_seconds = self._first.result()["milliseconds"] / 1000
        return self._first_seconds

    def finish(self, chunk: Chunk, future: PrefectFuture[ResizeReceipt]) -> None:
        resized = future.result()
        if future.state.name != "Cached":
            self.decoded += resized["decoded"]
        elif resized["retryable"]:
            resized = self._resize_again(chunk)
        if self.broken:
            return
        with self._record_damage():
            try:
                self._receipt = self._serialize(self._run, self._argument, chunk, resized, self._receipt)
            except ChunkLost:
                resized = self._resize_again(chunk)
                self._receipt = self._serialize(self._run, self._argument, chunk, resized, self._receipt)
            if self._shards:
                self._shards.add(chunk, resized["checksum"], self._receipt)
            else:
                for piece in chunk.pieces:
                    remove_chunk(self._run.chunk_location(self.store, piece.start))
        self.rejected += resized["rejected"]
        self._run.progress.advance(chunk.stop - chunk.start)

    def _resize_again(self, chunk: Chunk) -> ResizeReceipt:
        resized = self._resize.with_options(refresh_cache=True)(self._run, self._argument, chunk)
        self.decoded += resized["decoded"]
        return resized

    @contextmanager
    def _record_damage(self) -> Iterator[None]:
        try:
            yield
        except (ChunkLost, StagingDamaged) as error:
            self.broken = self.broken or error

    def write_last_shard(self) -> None:
        """Also called before the run stops, so that the next run finds every finished record in the store."""
        if self._shards:
            with self._record_damage():
                self._shards.finish(self._receipt)

    def verify(self) -> None:
        if not self.broken:
            with self._record_damage():
                self.store = verify(self._run, self._argument, self._receipt["position"])


def build(run: Run, plan: Plan) -> BuildResult:
    built, stores = BuildResult(plan, {store.name: store for store in plan.staged}), plan.staged
    is_first = True
    while True:
        if has_urls(built):
            built, stores = download(run, built, stores, is_first)
        is_first = False
        built = _build_with_retry(run, built, stores)
        stores = []
        if any(store.drops_duplicates for store in plan.planned):
            built, stores = deduplicate(run, built)
        if not stores and needs_review(built.plan):
            built, stores = review(run, built)
        if not stores:
            return built


def _build_with_retry(run: Run, built: BuildResult, stores: Sequence[StagedStore]) -> BuildResult:
    """Build the stores. One that an earlier run left damaged is built a second time."""
    built, broken = _build(run, built, stores)
    if broken:
        for one in broken:
            run.destination.gather_shards(one.store.entry.token)
        built, broken = _build(run, built, [one.store.restart() for one in broken])
    if broken:
        raise report_stop(run, built, str(broken[0].broken))
    return built


def _build(
    run: Run, before: BuildResult, stores: Sequence[StagedStore]
) -> tuple[BuildResult, list[_StoreBuild]]:
    run.progress.begin("resize", sum(store.items for store in stores))
    attempts = [_StoreBuild(run, store) for store in stores]
    # A bounded number of chunks is in flight, so they take little room beside the store.
    in_flight: deque[tuple[_StoreBuild, Chunk, PrefectFuture[ResizeReceipt]]] = deque()

    def collect_results() -> BuildResult:
        return reduce(
            lambda built, one: built.with_store(one.store, one.decoded, one.rejected), attempts, before
        )

    def finish_oldest() -> None:
        one, chunk, future = in_flight.popleft()
        one.finish(chunk, future)

    for one in attempts:
        for chunk in cut_chunks(one.store, one.time_first_chunk):
            if one.broken or collect_results().has_too_many_rejects:
                break
            in_flight.append((one, chunk, one.start(chunk)))
            while not has_room([chunk for _, chunk, _ in in_flight], run.width):
                finish_oldest()
    while in_flight:
        finish_oldest()
    for one in attempts:
        one.write_last_shard()
    if collect_results().has_too_many_rejects:
        raise report_too_many_rejects(run, collect_results())
    for one in attempts:
        one.verify()
    return collect_results(), [one for one in attempts if one.broken]
