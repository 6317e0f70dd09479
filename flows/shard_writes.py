"""Hand each shard to a worker as soon as serialize has filled it."""

from collections import deque

from prefect.futures import PrefectFuture
from prefect.utilities.annotations import opaque

from packline.flows.ordered_submit import submit_in_order
from packline.pipeline.resize.chunk_file import remove_chunk
from packline.pipeline.resize.chunks import Chunk, Piece
from packline.pipeline.run import Run
from packline.pipeline.serialize.writer import SerializeReceipt
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import make_result_storage
from packline.tasks.serialize import write

# Each holds a shard's worth of chunks on disk.
_MOST_WRITES = 4


class ShardWrites:
    def __init__(self, run: Run, store: StagedStore) -> None:
        self._run, self._store = run, store
        self._write = write.with_options(result_storage=make_result_storage(store.folder.cache))
        # A piece is kept, with its checksum, until every shard that it has records for is written.
        self._pieces: dict[Piece, str] = {}
        self._writes: deque[tuple[int, PrefectFuture[dict[str, int]]]] = deque()
        self._rank = self._shard = self._position = 0

    def add(self, chunk: Chunk, checksum: str, receipt: SerializeReceipt) -> None:
        self._pieces.update(zip(chunk.pieces, checksum.split(), strict=True))
        if receipt["shard"] > self._shard:
            self._start(receipt["shard_rank"], receipt)
            self._rank, self._shard = receipt["shard_rank"], receipt["shard"]
            self._position = receipt["position"] - receipt["shard_records"]
        while len(self._writes) > min(self._run.width, _MOST_WRITES):
            self._finish_oldest()

    def finish(self, receipt: SerializeReceipt) -> None:
        """Write the last shard as far as it goes. Its chunks stay, in case a later run fills it further."""
        if self._pieces:
            self._start(max(piece.stop for piece in self._pieces), receipt)
        # Every write ends before an error is raised, so that none goes on behind the next step.
        for _, future in self._writes:
            future.wait()
        while self._writes:
            self._finish_oldest()

    def _start(self, stop: int, receipt: SerializeReceipt) -> None:
        needed = {
            piece.start: checksum for piece, checksum in self._pieces.items() if piece.stop > self._rank
        }
        place = (self._rank, stop), self._shard, self._position
        future = submit_in_order(self._write, self._run, opaque(self._store), needed, *place, receipt)
        self._writes.append((receipt["shard_rank"], future))

    def _finish_oldest(self) -> None:
        written_up_to, future = self._writes.popleft()
        future.result()
        for piece in [piece for piece in self._pieces if piece.stop <= written_up_to]:
            remove_chunk(self._run.chunk_location(self._store, piece.start))
            del self._pieces[piece]
