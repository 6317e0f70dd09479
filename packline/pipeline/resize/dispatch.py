"""Spread a chunk's pieces over the workers."""

import secrets
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from packline.pipeline.resize.chunks import Chunk, Piece
from packline.pipeline.resize.resizer import ResizeRequest
from packline.pipeline.resize.worker import ItemRange, ResizeReceipt, merge_receipts, resize_piece
from packline.pipeline.run import Run
from packline.pipeline.staging import StagedStore


def queue_chunk(run: Run, store: StagedStore, chunk: Chunk) -> Callable[[], ResizeReceipt]:
    """Put its pieces in line. The caller must then wait, by calling what it gets."""
    request = replace(ResizeRequest.of(store), reusable_stores=store.reusable_stores)
    nonce = secrets.token_hex(8)

    def queue(piece: Piece) -> Callable[[], ResizeReceipt]:
        span = store.name, piece.start, piece.stop
        items = list(store.listing.chosen(*span)) if run.cluster else ItemRange(store.listing.path, *span)
        own = replace(
            request, remake=frozenset(rank for rank in store.remake if piece.start <= rank < piece.stop)
        )
        workers = run.workers_for(store, items) if isinstance(items, list) else run.workers
        return workers.queue(resize_piece, own, items, run.chunk_location(store, piece.start), nonce)

    # Each call is waited for, also after another has failed, or its worker would never be given back.
    with_workers = ThreadPoolExecutor(run.width + run.workers.size)
    futures = [with_workers.submit(queue(piece)) for piece in chunk.pieces]

    def wait() -> ResizeReceipt:
        with_workers.shutdown()
        return merge_receipts([future.result() for future in futures])

    return wait


def locate_pieces(
    run: Run, store: StagedStore, chunk: Chunk, resized: ResizeReceipt
) -> list[tuple[str, str]]:
    """Each one's location and checksum."""
    places = (run.chunk_location(store, piece.start) for piece in chunk.pieces)
    return list(zip(places, resized["checksum"].split(), strict=True))
