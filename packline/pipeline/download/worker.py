"""The download stage's work in a worker: find the items that need no download, and resize those that have had one."""

from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO

from packline.core.errors import Reason
from packline.pipeline.resize.chunk_file import ItemResult
from packline.pipeline.resize.resizer import Resizer, ResizeRequest
from packline.pipeline.resize.worker import ResizeReceipt, resize_items
from packline.sources.listing import DownloadOutcome, PlannedItem
from packline.storage import location
from packline.workers.crash_marker import CrashMarker


def read_outcome(result: ItemResult, size: int) -> DownloadOutcome:
    return DownloadOutcome(result.origin.content_hash, result.reason, result.detail, size)


def find_reusable(
    marker: CrashMarker, request: ResizeRequest, items: Sequence[PlannedItem]
) -> dict[int, DownloadOutcome]:
    """Return, by rank, what the resize stage will make of each item that it needs no bytes for."""
    resizer, found = Resizer(marker, request), dict[int, DownloadOutcome]()
    for item in items:
        if item.copy and ((first := found.get(item.rank - item.copy)) is None or first.reason):
            continue
        result, values = resizer.process(item)
        marker.end()
        if result.reason == Reason.MISSING:
            found.pop(item.rank - item.copy, None)
        elif not item.copy:
            found[item.rank] = read_outcome(result, sum(map(len, values)))
    return found


class _Originals(Mapping[str, bytes]):
    """The files in a piece's one file, by their items' locations."""

    def __init__(self, file: BinaryIO, spans: Mapping[str, tuple[int, int]]) -> None:
        self._file, self._spans = file, spans

    def __getitem__(self, key: str) -> bytes:
        start, size = self._spans[key]
        self._file.seek(start)
        return self._file.read(size)

    def __iter__(self) -> Iterator[str]:
        return iter(self._spans)

    def __len__(self) -> int:
        return len(self._spans)


def resize_downloads(
    marker: CrashMarker,
    request: ResizeRequest,
    items: Sequence[PlannedItem],
    originals: str,
    spans: Mapping[str, tuple[int, int]],
    where: str,
    nonce: str,
) -> ResizeReceipt:
    """`spans` has the start and size of each item's file within the one at `originals`."""
    resizer = Resizer(marker, request)
    with location.open_file(originals) as file:
        resizer.reader.downloaded = _Originals(file, spans)
        return resize_items(marker, resizer, items, where, nonce)
