"""A hash of an output's ids, splits, pictures and labels. It is a sum over records, so order does not count."""

import functools
import json
from collections.abc import Callable, Iterable, Mapping

import xxhash

from packline.core.schema import AT_SIZE, Fields, Schema
from packline.core.threads import thread_map
from packline.dataset.contents.rows import StoreRows
from packline.dataset.stores import FoundStores, IndexedStore, StoreRef
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Workers

_RANGE = 5000
_NO_RECORDS = "0" * 32
# Fractions stay text, since reading and writing them would take most of the time.
_parse_fields = json.JSONDecoder(parse_float="#".__add__).decode


def select_labels(fields: Fields, schema: Schema) -> Fields:
    """Formats number classes in their own ways, so a class counts by its name."""
    numbers = {label for label, name in schema.class_fields if fields.get(name) is not None}
    labels = {name: value for name, value in fields.items() if name not in numbers}
    if schema.boxes and isinstance(others := labels.get(AT_SIZE), dict):
        labels[AT_SIZE] = {size: select_labels(own, schema) for size, own in others.items()}
    return labels


def make_label_hasher(schema: Schema) -> Callable[[str], str]:
    """The function takes fields as JSON. It remembers the last ones, which many records share."""

    @functools.lru_cache(maxsize=1024)
    def hash_labels(fields: str) -> str:
        labels = select_labels(_parse_fields(fields), schema)
        return xxhash.xxh3_64_hexdigest(json.dumps(labels, sort_keys=True).encode())

    return hash_labels


def _sum_range(rows: StoreRows, start: int, stop: int) -> int:
    hash_labels = make_label_hasher(rows.schema)
    lines = (
        f"{row.id} {rows.find_image_hash(row)} {hash_labels(row.fields)}" for row in rows.between(start, stop)
    )
    return sum(xxhash.xxh3_128_intdigest(line.encode()) for line in lines)


def sum_range(marker: CrashMarker, store: StoreRef, start: int, stop: int) -> int:
    marker.begin_reading(store.path)
    return _sum_range(StoreRows(store), start, stop)


def _format_sum(sums: Iterable[int]) -> str:
    return f"{sum(sums) % 2**128:032x}"


def fingerprint_store(workers: Workers, store: StoreRef, records: int) -> str:
    def sum_from(start: int) -> int:
        return workers.run(sum_range, store, start, min(start + step, records))

    # With no index, each range has to list the store's keys first.
    step = _RANGE if isinstance(store, IndexedStore) else 1 + records // workers.size
    return _format_sum(thread_map(sum_from, range(0, records, step), workers.size))


def join_fingerprints(by_split: Mapping[str, str]) -> str:
    filled = sorted(pair for pair in by_split.items() if pair[1] != _NO_RECORDS)
    return xxhash.xxh3_128_hexdigest(json.dumps(filled).encode())


def _read_saved(store: StoreRef) -> str:
    return store.entry.fingerprint if isinstance(store, IndexedStore) else ""


def read_fingerprint(found: FoundStores) -> str | None:
    """From the manifest alone. None for another tool's store, or an earlier version's."""
    saved = {split: _read_saved(store) for split, store in found.by_split().items()}
    return join_fingerprints(saved) if saved and all(saved.values()) else None


def find_fingerprint(found: FoundStores, workers: Workers | None = None) -> str:
    """A store whose fingerprint is not in a manifest is read whole, though not decoded."""

    def compute(store: StoreRef) -> str:
        rows = StoreRows(store)
        return (
            fingerprint_store(workers, store, rows.count)
            if workers
            else _format_sum([_sum_range(rows, 0, rows.count)])
        )

    return join_fingerprints(
        {split: _read_saved(one) or compute(one) for split, one in found.by_split().items()}
    )
