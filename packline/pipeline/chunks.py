"""Cut a store's items into chunks: large at first to keep tasks few, small at the end to keep workers busy."""

import math
from dataclasses import dataclass

from packline.core.pixel_settings import PixelSettings, edges_of
from packline.dataset.digests import pixel_settings
from packline.pipeline.staging import StagedStore

# Cost is counted in bytes of JPEG to decode, of which a core does some 50 to 100 million a second.
_ITEM_COST = 20_000
_LEAST_COST = 8_000_000
_USUAL_MOST_COST = 800_000_000
_MOST_OUTPUT_BYTES = 160 << 20
_MOST_OUTPUT_IN_FLIGHT = 1200 << 20
_MOST_ITEMS = 10_000
# A chunk costs Prefect as much as 30 photos cost a worker. So a long run's last chunks are not tiny.
_LEAST_SHARE = 0.02
_WANTED_MOST_CHUNKS = 2000
# Fields are held several times over, in the flow, a worker and the writer, where images only pass through.
_FIELDS_WEIGHT = 16
_BYTES_A_PIXEL = {"jpeg": 0.7, "webp": 0.5}


@dataclass(frozen=True)
class Chunk:
    """The items from rank `start` up to `stop`."""

    start: int
    stop: int

    def __str__(self) -> str:
        return f"{self.start}-{self.stop - 1}"


def output_bytes(source_bytes: int, settings: PixelSettings) -> float:
    """A generous guess, made without opening the image."""
    if settings.codec in ("keep", "copy") and not settings.sizes:
        return source_bytes
    oblong = 1.5 if settings.mode == "short_edge" else 1
    pixels = sum(math.prod(edges_of(size)) * oblong for size in settings.sizes) or source_bytes * 4
    return pixels * _BYTES_A_PIXEL.get(settings.codec, 3)


def most_in_flight(workers: int) -> int:
    """One chunk being made and one waiting for each worker, and one being serialized."""
    return 2 * workers + 1


def cut(store: StagedStore) -> list[Chunk]:
    settings, listing = pixel_settings(store.recipe), store.listing
    each = _ITEM_COST + sum(math.prod(edges_of(size)) for size in settings.sizes) // 2
    left = store.items * each + listing.value("SELECT total(size) FROM chosen WHERE store = ?", store.name)
    workers = store.workers
    most = min(max(_USUAL_MOST_COST, left / _WANTED_MOST_CHUNKS), left / most_in_flight(workers))
    least = max(_LEAST_COST, min(_USUAL_MOST_COST / 8, left * _LEAST_SHARE / workers))
    most_output = min(_MOST_OUTPUT_BYTES, _MOST_OUTPUT_IN_FLIGHT / most_in_flight(workers))
    chunks, start, cost, output = [], 0, 0, 0.0
    sql = "SELECT rank, copy, size, length(fields) FROM chosen WHERE store = ? ORDER BY rank"
    for rank, copy, size, fields in listing.query(sql, store.name):
        more = output_bytes(size, settings) + _FIELDS_WEIGHT * fields
        full = cost >= max(least, min(most, left / (1.5 * workers)))
        # An item is decoded once, so its copies stay together.
        if rank > start and not copy and (full or output + more > most_output or rank - start >= _MOST_ITEMS):
            chunks.append(Chunk(start, rank))
            left, start, cost, output = left - cost, rank, 0, 0
        cost, output = cost + each + size, output + more
    return [*chunks, Chunk(start, store.items)] if store.items else []
