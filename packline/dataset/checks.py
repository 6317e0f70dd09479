"""Check a whole store, with its ranges spread over the workers."""

import math
from collections.abc import Callable

from packline.core.threads import thread_map
from packline.dataset.key_checks import CheckResult, Depth, check_extra_keys, check_metadata_keys, check_range
from packline.dataset.stores import IndexedStore, StoreRef
from packline.workers.pool import Workers

_LEAST_RANGE, _RANGE = 500, 5000


def check_store(
    workers: Workers, store: StoreRef, depth: Depth, on_progress: Callable[[int], None] | None = None
) -> CheckResult:
    problems = []
    if isinstance(store, IndexedStore) and not store.has_whole_index():
        problems.append(f"The index of {store.path} is lost or damaged.")
        store = store.without_index()
    found = workers.run(check_metadata_keys, store, depth)
    found.problems += problems

    if isinstance(store, IndexedStore) and depth < Depth.DEEP:
        step = min(_RANGE, max(_LEAST_RANGE, math.ceil(found.records / workers.size)))
    else:  # with no index each range has to list the store's keys first, so there are few
        step = max(math.ceil(found.records / (4 * workers.size)), 64 if depth else _RANGE)
    ranges = [(start, min(start + step, found.records)) for start in range(0, found.records, step)]
    parts = thread_map(lambda span: workers.run(check_range, store, depth, *span), ranges, workers.size)
    for (start, stop), part in zip(ranges, parts, strict=True):
        found.add(part)
        if on_progress:
            on_progress(stop - start)
    return workers.run(check_extra_keys, store, depth, found)
