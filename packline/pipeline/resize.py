"""The resize stage, in a worker: copy each item from a donor, or read, decode, resize and encode it."""

import functools
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from packline.core.errors import Reason, Rejected
from packline.core.pixel_settings import PartSettings, PixelSettings
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import Schema
from packline.dataset.digests import part_settings, pixel_settings
from packline.dataset.index import DROPPED, IndexRow, SourceInfo, content_hash
from packline.dataset.manifest import StoreEntry
from packline.dataset.stores import IndexedStore
from packline.formats import writer_class
from packline.formats.containers.lmdb import expect_reads_in_order
from packline.formats.sharded import ShardWriter
from packline.pipeline.chunk_file import ItemResult, writing_chunk
from packline.pipeline.donors import Donors
from packline.pipeline.item_reader import ItemReader
from packline.pipeline.rejects import UNREAD, is_retryable
from packline.pipeline.staging import PlannedStore
from packline.sources.listing import PlannedItem
from packline.workers.crash_marker import CrashMarker

if TYPE_CHECKING:
    from packline.imaging.augment.copies import Copier
    from packline.imaging.render import Rendered


class Resized(TypedDict):
    """The receipt for a chunk. Plain data, because Prefect stores it."""

    checksum: str
    decoded: int
    rejected: int
    retryable: int


@dataclass(frozen=True, kw_only=True)
class ResizeRequest:
    """What a worker needs besides the items."""

    recipe: ResolvedRecipe
    entry: StoreEntry
    arrays: bool
    donors: Sequence[IndexedStore] = ()
    remake: frozenset[int] = frozenset()

    @classmethod
    def of(cls, store: PlannedStore) -> "ResizeRequest":
        # The classes may be many, and no worker needs them.
        entry = replace(store.entry, classes=[])
        return cls(recipe=store.recipe, entry=entry, arrays=store.listing.facts.array_layout is not None)


class EncodedItem(NamedTuple):
    origin: SourceInfo
    images: Sequence[bytes]
    fields: str


class Resizer:
    def __init__(self, marker: CrashMarker, request: ResizeRequest) -> None:
        self._marker, self._request = marker, request
        self._settings = pixel_settings(request.recipe)
        self._augment = request.recipe.augment_in(request.entry.split)
        self._schema = Schema(request.entry.schema, request.entry.skeletons)
        self._parts = part_settings(request.recipe, self._schema.parts)
        self.writer = writer_class(request.entry.format)(Path(), request.entry.options)
        self._donors = Donors(
            request.donors,
            self._settings.max_pixels,
            augmented=bool(self._augment),
            has_boxes=bool(self._schema.boxes),
        )
        self.reader = ItemReader(marker, request.recipe.source, request.entry.token)
        # The rank of the last decoded item's first copy, and what makes its copies.
        self._last: tuple[int, Callable[[int], EncodedItem]] | None = None

    def _may_reuse(self, item: PlannedItem) -> bool:
        # A garbled donor may be what killed the last worker, so the second try does without.
        return item.rank not in self._marker.suspect and item.rank not in self._request.remake

    def will_read(self, item: PlannedItem) -> bool:
        is_settled = item.reason or item.copy or item.rank in self._marker.failed
        return not is_settled and not (self._may_reuse(item) and self._donors.list_item(item))

    def outcome(self, item: PlannedItem) -> tuple[ItemResult, Sequence[bytes]]:
        listed = item.rank, item.copy, item.id, item.fingerprint, item.stamp, item.size
        if item.reason:
            origin = self._donors.origin_of(item) if item.reason == DROPPED else SourceInfo()
            return ItemResult(*listed, item.fields, item.reason, item.detail, None, origin), ()
        data = None
        try:
            if item.rank in self._marker.failed:
                raise _lost_to(self._marker.failed[item.rank], self._marker.seconds)
            donated = None
            if self._request.donors and self._may_reuse(item):
                self._marker.begin(item.rank)
                donated = self._donors.take(item)
            if donated and (row := donated[0]).reason:
                return ItemResult(*listed, item.fields, row.reason, row.detail, None, row.origin), ()
            if donated:
                made = self._reused(item, *donated)
            else:
                if not self._last or self._last[0] != item.rank - item.copy:
                    data = self.reader.read(item)
                    self._last = item.rank - item.copy, self.decode(item, data)
                made = self._last[1](item.copy)
        except Rejected as error:
            # By its hash, a bad file that was only touched is known to be bad still.
            origin = SourceInfo(None if data is None else content_hash(data))
            return ItemResult(
                *listed, item.fields, error.reason.value, json.dumps(error.detail), None, origin
            ), ()
        as_listed = None if made.fields == item.fields else item.fields
        result = ItemResult(*listed, made.fields, None, None, as_listed, made.origin, not donated)
        if isinstance(self.writer, ShardWriter):
            # The finished record, so that its size is known before any shard is written.
            ((_, value),) = self.writer.entries(0, result.as_record(made.images))
            return result._replace(framed_length=self.writer.framing.framed_length(value)), [value]
        return result, made.images

    def _reused(self, item: PlannedItem, row: IndexRow, images: list[bytes]) -> EncodedItem:
        if not self._augment:
            return EncodedItem(row.origin, images, self._placed(item.fields, row.origin))
        fields = json.loads(item.fields)
        return EncodedItem(
            row.origin,
            images,
            row.fields if self._schema.boxes in fields else json.dumps(fields | {"copy": item.copy}),
        )

    def _placed(self, fields: str, origin: SourceInfo) -> str:
        if not self._schema.boxes:
            return fields
        from packline.imaging.annotations import joined, placed

        each = placed(
            json.loads(fields),
            self._schema,
            (origin.width, origin.height),
            origin.orientation,
            self._settings,
        )
        return json.dumps(joined(each, self._schema, self._settings))

    @functools.cached_property
    def _render(self) -> "Callable[[bytes, PixelSettings, PartSettings], Rendered]":
        self._marker.end()  # loading the codecs is not an image's doing
        from packline.imaging.parts import render_item

        return render_item

    @functools.cached_property
    def _copier(self) -> "Copier":
        self._marker.end()
        from packline.imaging.augment.copies import Copier

        assert self._augment
        return Copier(self._augment, self._schema, self._settings, self._parts)

    def decode(self, item: PlannedItem, data: bytes) -> Callable[[int], EncodedItem]:
        """Returns what makes each of the item's copies, so that they need not all be in memory."""
        if self._augment:
            return self._decode_for_copies(item, data)
        if self._request.arrays:
            self._marker.begin(item.rank)
            made = EncodedItem(SourceInfo(content_hash(data)), [self.writer.from_arrays(data)], item.fields)
        else:
            render = self._render
            self._marker.begin(item.rank)
            rendered = render(data, self._settings, self._parts)
            origin = _origin(data, rendered)
            made = EncodedItem(origin, rendered.values, self._placed(item.fields, origin))
        return lambda copy: made

    def _decode_for_copies(self, item: PlannedItem, data: bytes) -> Callable[[int], EncodedItem]:
        copier = self._copier
        self._marker.begin(item.rank)
        rendered, make_copy = copier.decode(data, item.id, json.loads(item.fields))
        origin = _origin(data, rendered)

        def encoded(copy: int) -> EncodedItem:
            self._marker.begin(item.rank - item.copy + copy)
            values, fields = make_copy(copy)
            return EncodedItem(origin, values, json.dumps(fields))

        return encoded


def _origin(data: bytes, rendered: "Rendered") -> SourceInfo:
    flags = int(rendered.findings)
    return SourceInfo(
        content_hash(data), rendered.width, rendered.height, flags, rendered.orientation, rendered.thumbnail
    )


def _lost_to(reason: Reason, seconds: float) -> Rejected:
    if reason == Reason.TIMEOUT:
        return Rejected(reason, f"it twice took over {seconds:g} s (run.image_seconds)")
    return Rejected(reason, "it twice killed its worker")


def resize_chunk(
    marker: CrashMarker, request: ResizeRequest, items: Sequence[PlannedItem], where: str, nonce: str
) -> Resized:
    expect_reads_in_order()  # of donors, and of a source that is a store
    resizer = Resizer(marker, request)
    with writing_chunk(where, nonce) as chunk, closing(resizer.reader):
        rest = items[len(chunk.results) :]
        resizer.reader.expect(filter(resizer.will_read, rest))
        for item in rest:
            if item.copy and (before := chunk.results[-1]).reason:
                chunk.add(before._replace(rank=item.rank, copy=item.copy), ())
                continue
            result, values = resizer.outcome(item)
            marker.end()
            if item.copy and result.reason:  # if one copy cannot be made, none is
                chunk.cut_back(len(chunk.results) - item.copy)
                for copy in range(item.copy):
                    chunk.add(result._replace(rank=item.rank - item.copy + copy, copy=copy), ())
            chunk.add(result, values)
    own = [result for result in chunk.results if not result.copy]
    return Resized(
        checksum=chunk.checksum(),
        decoded=sum(result.decoded for result in own),
        rejected=sum(result.reason not in (None, DROPPED) for result in own),
        retryable=sum(is_retryable(result.reason, result.fingerprint) for result in chunk.results),
    )


def any_passes(
    marker: CrashMarker, request: ResizeRequest, rejects: Sequence[tuple[PlannedItem, str | None]]
) -> bool:
    """Whether any of these items, each with the reason it was rejected for, would fare otherwise now."""
    resizer, copies = Resizer(marker, request), request.recipe.copies_in(request.entry.split)
    for item, reason in rejects:
        if marker.failed.keys().isdisjoint(range(item.rank, item.rank + copies)):
            try:
                data = resizer.reader.read(item)
                if reason not in UNREAD:
                    make_copy = resizer.decode(item, data)
                    for copy in range(copies):
                        make_copy(copy)
            except Rejected as error:
                if is_retryable(error.reason, item.fingerprint):
                    continue
            return True
    return False
