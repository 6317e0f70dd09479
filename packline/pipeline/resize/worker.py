"""The resize stage, in a worker: copy each item from an earlier store, or read, decode, resize and encode it."""

import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, TypedDict

from packline.core.errors import Excluded, Rejected
from packline.dataset.index import NO_REJECTS
from packline.formats.containers.lmdb import expect_reads_in_order
from packline.pipeline.rejects import READ_FAILURES, is_retryable
from packline.pipeline.resize.chunk_file import open_chunk_writer
from packline.pipeline.resize.resizer import Resizer, ResizeRequest
from packline.sources.listing import Listing, PlannedItem, SourceMetadata
from packline.workers.crash_marker import CrashMarker


class ResizeReceipt(TypedDict):
    """The receipt for a piece or a chunk. Plain data, because Prefect stores it."""

    checksum: str  # of each piece, with spaces between
    milliseconds: int
    decoded: int
    rejected: int
    retryable: int


class ItemRange(NamedTuple):
    """A worker on this machine reads them from the listing itself, which spares the flow."""

    listing: Path
    store: str
    start: int
    stop: int


def merge_receipts(receipts: Sequence[ResizeReceipt]) -> ResizeReceipt:
    return ResizeReceipt(
        checksum=" ".join(one["checksum"] for one in receipts),
        milliseconds=sum(one["milliseconds"] for one in receipts),
        decoded=sum(one["decoded"] for one in receipts),
        rejected=sum(one["rejected"] for one in receipts),
        retryable=sum(one["retryable"] for one in receipts),
    )


def resize_piece(
    marker: CrashMarker, request: ResizeRequest, given: list[PlannedItem] | ItemRange, where: str, nonce: str
) -> ResizeReceipt:
    expect_reads_in_order()  # of earlier stores, and of a source that is a store
    items = (
        given
        if isinstance(given, list)
        else list(Listing(given.listing, SourceMetadata()).chosen(*given[1:]))
    )
    return resize_items(marker, Resizer(marker, request), items, where, nonce)


def resize_items(
    marker: CrashMarker, resizer: Resizer, items: Sequence[PlannedItem], where: str, nonce: str
) -> ResizeReceipt:
    started = time.monotonic()
    with open_chunk_writer(where, nonce) as chunk, closing(resizer.reader):
        rest = items[len(chunk.results) :]
        resizer.reader.expect(filter(resizer.will_read, rest))
        for item in rest:
            if item.copy and (before := chunk.results[-1]).reason:
                chunk.add(before._replace(rank=item.rank, copy=item.copy), ())
                continue
            result, values = resizer.process(item)
            marker.end()
            if item.copy and result.reason:  # if one copy cannot be made, none is
                chunk.cut_back(len(chunk.results) - item.copy)
                for copy in range(item.copy):
                    chunk.add(result._replace(rank=item.rank - item.copy + copy, copy=copy), ())
            chunk.add(result, values)
    own = [result for result in chunk.results if not result.copy]
    return ResizeReceipt(
        checksum=chunk.checksum(),
        milliseconds=round(1000 * (time.monotonic() - started)),
        decoded=sum(result.decoded for result in own),
        rejected=sum(result.reason not in (None, *NO_REJECTS) for result in own),
        retryable=sum(is_retryable(result.reason, result.fingerprint) for result in chunk.results),
    )


def retry_rejects(
    marker: CrashMarker, request: ResizeRequest, rejects: Sequence[tuple[PlannedItem, str | None]]
) -> bool:
    """Whether any of these items, each with the reason it was rejected for, would fare otherwise now."""
    resizer, copies = Resizer(marker, request), request.recipe.copies_in(request.entry.split)
    for item, reason in rejects:
        if marker.failed.keys().isdisjoint(range(item.rank, item.rank + copies)):
            try:
                data = resizer.reader.read(item)
                if reason not in READ_FAILURES:
                    make_copy = resizer.decode(item, data)
                    for copy in range(copies):
                        make_copy(copy)
            except Excluded:
                pass
            except Rejected as error:
                if is_retryable(error.reason, item.fingerprint):
                    continue
            return True
    return False
