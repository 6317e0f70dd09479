"""Check a whole store, with its ranges spread over the workers."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packline.dataset.key_checks import CheckResult, Depth, check_frame, check_range, check_rest
from packline.dataset.stores import StoreRef
from packline.storage.disk import file_checksum
from packline.workers.pool import Workers

__all__ = ["CheckResult", "Depth", "check_store", "has_whole_index"]

_RANGE = 5000
_LARGE_INDEX_BYTES = 32 << 20


def has_whole_index(store: StoreRef) -> bool:
    if not (store.entry and store.index and store.index.is_file()):
        return False
    # A staged index gets its checksum when it is published.
    if not store.entry.index_checksum:
        return True
    status = store.index.stat()
    if status.st_size < _LARGE_INDEX_BYTES:
        return store.entry.index_checksum == file_checksum(store.index)
    return store.entry.index_checksum == _checksum_while(store.index, status.st_ino, status.st_ctime_ns)


@functools.lru_cache(maxsize=16)
def _checksum_while(path: Path, inode: int, changed: int) -> str:
    """A run asks several times, and a large index takes seconds to read."""
    return file_checksum(path)


def check_store(
    workers: Workers, store: StoreRef, depth: Depth, on_progress: Callable[[int], None] | None = None
) -> CheckResult:
    problems = []
    if store.entry and not has_whole_index(store):
        problems.append(f"The index of {store.path} is lost or damaged.")
        store = store.without_index()
    found = workers.run(check_frame, store, depth)
    found.problems += problems

    # With no index each range has to list the store's keys first, so there are few.
    share = math.ceil(found.records / (4 * workers.size))
    step = _RANGE if store.index and depth < Depth.DEEP else max(share, 64) if depth else max(share, _RANGE)
    ranges = [(start, min(start + step, found.records)) for start in range(0, found.records, step)]
    threads = ThreadPoolExecutor(workers.size)
    try:
        parts = threads.map(lambda span: workers.run(check_range, store, depth, *span), ranges)
        for (start, stop), part in zip(ranges, parts, strict=True):
            found.add(part)
            if on_progress:
                on_progress(stop - start)
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    return workers.run(check_rest, store, depth, found)
