"""Resized downloads, in the order of their arrival.

They go into an LMDB that is staged and never published. The resize stage copies from it, as from any unfinished
store. So a slow host holds up no chunk, and a kill loses only what was on its way.
"""

import secrets
import shutil
import time
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import IO, BinaryIO

from packline.formats.base import size_names
from packline.pipeline.download.worker import read_outcome, resize_downloads
from packline.pipeline.resize.chunk_file import read_results, remove_chunk
from packline.pipeline.resize.resizer import ResizeRequest
from packline.pipeline.resize.worker import ResizeReceipt
from packline.pipeline.run import Run
from packline.pipeline.serialize.writer import add_chunk, first_receipt
from packline.pipeline.staging import PlannedStore, StagedStore, list_unfinished
from packline.sources.listing import DownloadOutcome, PlannedItem
from packline.storage import location

# In place of a digest of its items, so that no run goes on with it.
_INPUTS = "downloads"
_PIECE_BYTES, _PIECE_ITEMS, _PIECE_SECONDS = 16 << 20, 2000, 2
# Downloads run ahead of the workers by so much, so that the last slow ones end while there is still work to do.
_BACKLOG_SECONDS, _BACKLOG_BYTES = 40, 2 << 30


def as_download_store(store: PlannedStore) -> PlannedStore:
    names = size_names(store.recipe)
    parts = {key: value for key, value in store.entry.options.items() if key == "parts"}
    options = {"labels": names, "prefixes": names, "digits": 12, "fields": False, **parts}
    return store.with_entry(format="lmdb", options=options, inputs=_INPUTS, records=0, shards=0)


def add_download_stores(run: Run, store: StagedStore) -> StagedStore:
    """Put them first among the stores that it may reuse."""
    own = [
        info.store_in(run.output)
        for info in list_unfinished(run.output)
        if info.entry.inputs == _INPUTS and info.entry.pixels == store.entry.pixels
    ]
    others = (one for one in store.reusable_stores if one.entry.inputs != _INPUTS)
    return replace(store, reusable_stores=[*sorted(own, key=lambda one: one.name != store.name), *others])


def remove_originals(run: Run) -> None:
    """A run that stopped may have left some."""
    for info in list_unfinished(run.output):
        if info.entry.inputs == _INPUTS:
            shutil.rmtree(run.output.stage(info.entry.token).path / "chunks", ignore_errors=True)


def list_copies(store: PlannedStore, ranks: Sequence[int]) -> list[PlannedItem]:
    copies = range(store.recipe.copies_in(store.entry.split))
    return store.listing.chosen_at(store.name, [rank + copy for rank in ranks for copy in copies])


@dataclass
class _Piece:
    first_rank: int  # in the download store
    where: str
    file: BinaryIO
    started: float = field(default_factory=time.monotonic)
    size: int = 0
    keys: list[int] = field(default_factory=list)
    ranks: list[int] = field(default_factory=list)  # in the listing
    spans: list[tuple[int, int]] = field(default_factory=list)

    @property
    def originals(self) -> str:
        return f"{self.where}.originals"


class _DownloadStore:
    def __init__(self, run: Run, planned: PlannedStore) -> None:
        own = as_download_store(planned)
        self.store = StagedStore(
            name=own.name,
            entry=own.entry,
            recipe=own.recipe,
            listing=own.listing,
            items=own.items,
            output=run.output,
            workers=run.width,
            reusable_stores=(),
        ).start()
        self._run, self._nonce = run, secrets.token_hex(8)
        self._copies = planned.recipe.copies_in(planned.entry.split)
        self._receipt, self._next_rank = first_receipt(self.store.entry.token), 0
        self.filling: _Piece | None = None

    def add(self, key: int, rank: int, original: IO[bytes]) -> None:
        if not (piece := self.filling):
            where = self._run.chunk_location(self.store, self._next_rank)
            draft = location.make_draft_path(f"{where}.originals", self._nonce)
            piece = self.filling = _Piece(self._next_rank, where, draft.open("wb"))
        shutil.copyfileobj(original, piece.file, 1 << 20)
        piece.keys.append(key)
        piece.ranks.append(rank)
        piece.spans.append((piece.size, piece.file.tell() - piece.size))
        piece.size, self._next_rank = piece.file.tell(), self._next_rank + self._copies

    def is_due(self) -> bool:
        return (piece := self.filling) is not None and (
            piece.size >= _PIECE_BYTES
            or self._next_rank - piece.first_rank >= _PIECE_ITEMS
            or time.monotonic() - piece.started >= _PIECE_SECONDS
        )

    def resize(self, piece: _Piece) -> ResizeReceipt:
        listed = list_copies(self.store, piece.ranks)
        items = [item._replace(rank=rank) for rank, item in enumerate(listed, piece.first_rank)]
        spans = {item.location: span for item, span in zip(items[:: self._copies], piece.spans, strict=True)}
        location.put(location.make_draft_path(piece.originals, self._nonce), piece.originals)
        try:
            workers, request = self._run.cluster or self._run.workers, ResizeRequest.of(self.store)
            return workers.run(
                resize_downloads, request, items, piece.originals, spans, piece.where, self._nonce
            )
        finally:
            location.remove(piece.originals)

    def write(
        self, piece: _Piece, resizing: Future[ResizeReceipt]
    ) -> tuple[ResizeReceipt, list[DownloadOutcome]]:
        checksum = (resized := resizing.result())["checksum"]
        self._receipt = self._run.writer.run(
            add_chunk, self.store.target, [(piece.where, checksum)], self._receipt
        )
        firsts = (one for one in read_results(piece.where, checksum) if not one.copy)
        outcomes = [read_outcome(one, sum(length for length, _ in one.values)) for one in firsts]
        remove_chunk(piece.where)
        return resized, outcomes


class DownloadStores:
    """One for each planned store that gets a download."""

    def __init__(self, run: Run, planned: Sequence[PlannedStore]) -> None:
        self._run, self._planned = run, {store.name: store for store in planned}
        self._stores: dict[str, _DownloadStore] = {}
        self._resizers, self._writer = ThreadPoolExecutor(run.width + 1), ThreadPoolExecutor(1)
        self._backlog: deque[
            tuple[StagedStore, _Piece, Future[tuple[ResizeReceipt, list[DownloadOutcome]]]]
        ] = deque()
        self._most_bytes = min(_BACKLOG_BYTES, shutil.disk_usage(run.output.work).free // 4)
        self._started, self._written = time.monotonic(), 0
        self._waiting_items = self._waiting_bytes = 0

    def add(self, store: str, key: int, rank: int, original: IO[bytes]) -> None:
        if store not in self._stores:
            self._stores[store] = _DownloadStore(self._run, self._planned[store])
        self._stores[store].add(key, rank, original)

    def collect(
        self, *, is_last: bool = False
    ) -> Iterator[tuple[StagedStore, ResizeReceipt, dict[int, DownloadOutcome]]]:
        """Yield each piece that is on disk, with its outcomes by key. It waits while the workers are too far behind."""
        for store in self._stores.values():
            if (piece := store.filling) and (is_last or store.is_due()):
                piece.file.close()
                store.filling, resizing = None, self._resizers.submit(store.resize, piece)
                self._backlog.append((store.store, piece, self._writer.submit(store.write, piece, resizing)))
                self._waiting_items += len(piece.keys)
                self._waiting_bytes += piece.size
        while self._backlog and (is_last or self._backlog[0][2].done() or self._is_far_behind()):
            staged, piece, writing = self._backlog.popleft()
            resized, outcomes = writing.result()
            self._written += len(piece.keys)
            self._waiting_items -= len(piece.keys)
            self._waiting_bytes -= piece.size
            yield staged, resized, dict(zip(piece.keys, outcomes, strict=True))

    def _is_far_behind(self) -> bool:
        pace = self._written / (time.monotonic() - self._started)
        is_over = self._waiting_bytes > self._most_bytes or self._waiting_items > pace * _BACKLOG_SECONDS
        return is_over and len(self._backlog) > 2 * self._run.width

    def close(self) -> None:
        for threads in (self._resizers, self._writer):
            threads.shutdown(wait=False, cancel_futures=True)
        for store in self._stores.values():
            if store.filling:
                store.filling.file.close()
        for threads in (self._resizers, self._writer):
            threads.shutdown()
        remove_originals(self._run)
