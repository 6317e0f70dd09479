"""Cut a store's items into pieces, each one call to a worker, and those into chunks, each one Prefect task.

Chunks go by time, so more workers make them longer and no more. Both shrink toward the end, to keep workers busy.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from packline.core.pixel_settings import PixelSettings, parse_size
from packline.dataset.digests import pixel_settings
from packline.pipeline.staging import StagedStore

# Cost is counted in bytes of JPEG to decode, of which a core does about this many a second.
_USUAL_PACE = 64 << 20
_ITEM_COST = 20_000
_LEAST_PIECE, _LARGEST_PIECE = 8_000_000, 64_000_000
_LEAST_SECONDS, _CHUNK_SECONDS = 3, 20
_PIECE_BYTES, _CHUNK_BYTES = 64 << 20, 1 << 30
_PIECE_ITEMS = 2000
# A chunk costs Prefect as much as 30 photos cost a worker, so a long run's last ones are not tiny.
_LEAST_SHARE = 1 / 32
# Fields are held several times over, in a worker and the writer, where images only pass through.
_FIELDS_WEIGHT = 16
_BYTES_A_PIXEL = {"jpeg": 0.7, "webp": 0.5}
# For each worker: one in the first chunk, which is timed, and two to do meanwhile.
_OPENING_PIECES = 3


class Piece(NamedTuple):
    """The items from rank `start` up to `stop`."""

    start: int
    stop: int
    cost: int
    output: float


@dataclass(frozen=True)
class Chunk:
    pieces: tuple[Piece, ...]

    @property
    def start(self) -> int:
        return self.pieces[0].start

    @property
    def stop(self) -> int:
        return self.pieces[-1].stop

    def __str__(self) -> str:
        return f"{self.start}-{self.stop - 1}"


def estimate_output_bytes(source_bytes: int, settings: PixelSettings) -> float:
    """A generous guess, made without opening the image."""
    if settings.codec in ("keep", "copy") and not settings.sizes:
        return source_bytes
    oblong = 1.5 if settings.mode == "short_edge" else 1
    pixels = sum(math.prod(parse_size(size)) * oblong for size in settings.sizes) or source_bytes * 4
    return pixels * _BYTES_A_PIXEL.get(settings.codec, 3)


def has_room(chunks: list[Chunk], workers: int) -> bool:
    """While the oldest is serialized, two more are made, and each worker has a piece waiting."""
    return len(chunks) < 3 or sum(len(chunk.pieces) for chunk in chunks) <= 2 * workers


def _pieces(store: StagedStore, each: int, total: float) -> Iterator[Piece]:
    settings, left, start, cost, output = pixel_settings(store.recipe), total, 0, 0, 0.0
    fixed = estimate_output_bytes(0, settings) if settings.sizes else None

    def wanted() -> float:
        # The first are short too, so that the writer starts early.
        return max(_LEAST_PIECE, min(_LARGEST_PIECE, min(left / 4, total - left) / store.workers))

    most = wanted()
    picture = "coalesce(nullif(location, 'null'), rank - copy)" if store.recipe.tile else "rank - copy"
    sql, last = (
        f"SELECT rank, {picture}, size, length(fields) FROM chosen WHERE store = ? ORDER BY rank",
        None,
    )
    for rank, source, size, fields in store.listing.query(sql, store.name):
        # An item is decoded once, so its copies stay together, and so do a picture's tiles.
        is_first, last = source != last, source
        more = (fixed or estimate_output_bytes(size, settings)) + _FIELDS_WEIGHT * fields
        is_full = cost >= most or output + more > _PIECE_BYTES or rank - start >= _PIECE_ITEMS
        if is_full and rank > start and is_first:
            yield Piece(start, rank, cost, output)
            left, start, cost, output = left - cost, rank, 0, 0
            most = wanted()
        cost, output = cost + each + size, output + more
    yield from [Piece(start, store.items, cost, output)] if store.items else []


def cut_chunks(store: StagedStore, seconds_of_first: Callable[[], float]) -> Iterator[Chunk]:
    """The function waits for the first chunk, and gives its workers' time. That is cached, so a rerun cuts alike."""
    each = _ITEM_COST + sum(math.prod(parse_size(size)) for size in pixel_settings(store.recipe).sizes) // 2
    total = store.items * each + store.listing.value(
        "SELECT total(size) FROM chosen WHERE store = ?", store.name
    )
    left, workers, first_cost, done = total, store.workers, 0, 0
    least = max(total * _LEAST_SHARE, min(total / 4, _USUAL_PACE * workers * _LEAST_SECONDS))
    pieces: list[Piece] = []
    cost, output = 0, 0.0
    for piece in _pieces(store, each, total):
        pieces.append(piece)
        cost, output = cost + piece.cost, output + piece.output
        is_full = cost + piece.cost > max(left / 3, least) or output >= _CHUNK_BYTES
        if done < _OPENING_PIECES * workers:
            is_full = is_full or done + len(pieces) in (workers, _OPENING_PIECES * workers)
        else:
            # In powers of two, so that timing it again seldom changes it.
            pace = min(_USUAL_PACE, 2 ** round(math.log2(first_cost / max(seconds_of_first(), 1e-3))))
            is_full = is_full or cost >= pace * workers * _CHUNK_SECONDS
        if is_full or piece.stop == store.items:
            yield Chunk(tuple(pieces))
            left, first_cost, done = left - cost, first_cost or cost, done + len(pieces)
            pieces, cost, output = [], 0, 0
