"""Read items' bytes in a worker, and ask for the coming ones early, since a read is mostly waiting."""

import functools
import json
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import groupby, islice

from packline.core.errors import Reason, Rejected
from packline.core.lazy import Lazy
from packline.core.links import hide_credentials, is_linked, read_url
from packline.core.recipe.source import ResolvedSource
from packline.core.threads import thread_map
from packline.dataset.hashing import content_hash, hash_tile
from packline.sources import load_layout, open_source
from packline.sources.base import Layout
from packline.sources.listing import PlannedItem
from packline.storage.urls import is_url
from packline.workers.crash_marker import CrashMarker

# So many requests run at once. A disk is asked for the next batch of so many while one is decoded.
_BATCH = 16
_MOST_BYTES = 128 << 20


@functools.lru_cache(maxsize=4)
def _source(settings: ResolvedSource, token: str) -> Layout:
    """Kept between the calls that share a token, since opening a large zip takes a second."""
    return open_source(settings)


class ItemReader:
    def __init__(self, marker: CrashMarker, settings: ResolvedSource, token: str) -> None:
        self._marker, self._is_remote = marker, is_url(settings.path)
        self._layout = load_layout(settings.kind)
        self._source = Lazy(functools.partial(_source, settings, token))
        # The tiles of a picture follow each other, and share its bytes.
        self._last: tuple[str, bytes | Rejected] = "", b""
        # What has been downloaded, by location.
        self.downloaded: Mapping[str, bytes] = {}
        self.expect(())

    def expect(self, items: Iterable[PlannedItem]) -> None:
        """These will be read, in this order. Any other is read when it is asked for."""
        self._coming = deque(next(same) for _, same in groupby(items, lambda item: item.location))
        self._reads = 0
        self._fetched = thread_map(self._try, list(self._coming), _BATCH, _has_room)

    def read(self, item: PlannedItem) -> bytes:
        if item.location != self._last[0]:
            self._last = "", b""
            if not self._is_remote:
                self._prefetch(item)
            # A slow network is not the image's fault.
            self._marker.begin(item.rank, timed=not self._is_remote)
            self._last = item.location, self._take(item) if self._is_remote else self._try(item)
        if isinstance(result := self._last[1], Rejected):
            raise result
        return result

    def name_source_file(self, item: PlannedItem) -> str | None:
        """As JSON, and only where it is not the id."""
        if item.location in (item.id, "null"):
            return None
        if is_linked(item.fingerprint):
            name: str | None = hide_credentials(read_url(item.location))
        else:
            name = self._layout.name_source_file(json.loads(item.location))
        return json.dumps(name) if name else None

    def close(self) -> None:
        self._fetched.close()

    def _try(self, item: PlannedItem) -> bytes | Rejected:
        if (data := self.downloaded.get(item.location)) is not None:
            return data
        if (location := json.loads(item.location)) is None:
            return Rejected(Reason.MISSING, "the source no longer has it as it was")
        try:
            return self._source().read(location, item.fingerprint)
        except Rejected as problem:
            return problem

    def _take(self, item: PlannedItem) -> bytes | Rejected:
        while self._coming and self._coming[0].rank <= item.rank:
            coming, result = self._coming.popleft(), next(self._fetched)
            if coming.rank == item.rank:
                return result
        return self._try(item)

    def _prefetch(self, item: PlannedItem) -> None:
        while self._coming and self._coming[0].rank < item.rank:
            self._coming.popleft()
        if not self._reads % _BATCH and len(self._coming) > _BATCH:
            self._marker.end()  # opening the source is no item's doing
            source = self._source()
            for later in islice(self._coming, _BATCH, 2 * _BATCH):
                if not is_linked(later.fingerprint) and (location := json.loads(later.location)):
                    self._marker.begin(later.rank)  # even opening a file can block
                    source.prefetch(location)
        self._reads += 1


def _has_room(under_way: Sequence[PlannedItem]) -> bool:
    return len(under_way) < 2 * _BATCH and sum(item.size for item in under_way) < _MOST_BYTES


def hash_items(
    marker: CrashMarker, source: ResolvedSource, token: str, items: Sequence[PlannedItem], are_tiles: bool
) -> list[tuple[str, int]]:
    """One that cannot be read is left for the resize stage, which says why."""
    hashes, items = [], [item for item in items if item.rank not in marker.failed]
    with closing(ItemReader(marker, source, token)) as reader:
        reader.expect(items)
        for _, (first, *others) in groupby(items, lambda item: item.location):
            with suppress(Rejected):
                found = content_hash(reader.read(first))
                hashes += [
                    (hash_tile(found, one.id) if are_tiles else found, one.rank) for one in (first, *others)
                ]
    return hashes


def make_batches(items: Iterable[PlannedItem], most: int) -> Iterator[list[PlannedItem]]:
    """Cut items into the calls of a worker that reads them."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        if (size := size + item.size) >= _MOST_BYTES // 2 or len(batch) == most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
