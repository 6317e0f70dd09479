"""The resize stage, in a worker: copy each item from a donor, or read, decode, resize and encode it."""

import functools
import json
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypedDict

from packline.errors import Reason, Rejected
from packline.formats.base import Record
from packline.output.index import ENLARGED, PADDED, Origin, content_hash
from packline.output.locating import Located
from packline.packing.chunk_file import Result, writing_chunk
from packline.packing.donors import Donors
from packline.packing.listing import Chosen
from packline.packing.read_ahead import ReadAhead
from packline.packing.rejects import UNREAD, may_pass
from packline.recipe.content import pixel_settings
from packline.recipe.model import Recipe, SourceSettings
from packline.remote.urls import is_url
from packline.sources import open_source
from packline.sources.base import Source
from packline.sources.once import Once
from packline.workers.steps import Steps


class Resized(TypedDict):
    """The receipt for a chunk. Plain data, because Prefect stores it."""

    checksum: str
    decoded: int
    rejected: int
    may_pass: int


@dataclass(frozen=True, kw_only=True)
class Order:
    """What a worker needs besides the items."""

    recipe: Recipe
    target: Located
    arrays: bool
    donors: Sequence[Located] = ()
    remake: frozenset[int] = frozenset()


@functools.lru_cache(maxsize=4)
def _source(settings: SourceSettings, token: str) -> Source:
    """Kept between a stage's chunks, since opening a large zip takes a second."""
    return open_source(settings)


class _Renderer:
    def __init__(self, steps: Steps, order: Order) -> None:
        assert order.target.entry
        self._steps, self._order = steps, order
        self._settings = pixel_settings(order.recipe)
        self._format = order.target.open()
        self._donors = Donors(order.donors, self._settings.max_pixels)
        self._source = Once(functools.partial(_source, order.recipe.source, order.target.entry.token))
        self.is_remote = is_url(order.recipe.source.path or "")

    def _may_reuse(self, item: Chosen) -> bool:
        # A garbled donor may be what killed the last worker, so the second try does without.
        return item.rank not in self._steps.suspect and item.rank not in self._order.remake

    def will_read(self, item: Chosen) -> bool:
        is_settled = item.reason or item.rank in self._steps.failed
        return not is_settled and not (self._may_reuse(item) and self._donors.list_item(item))

    def outcome(self, item: Chosen, read: Callable[[Chosen], bytes]) -> tuple[Result, Sequence[bytes]]:
        result = Result(item.rank, item.id, item.fingerprint, item.fields, item.reason, item.detail)
        if item.reason:
            return result, ()
        images: Sequence[bytes]
        try:
            if item.rank in self._steps.failed:
                raise _lost_to(self._steps.failed[item.rank], self._steps.seconds)
            self._steps.begin(item.rank)
            if self._may_reuse(item) and (donated := self._donors.take(item)):
                row, images = donated
                result = result._replace(reason=row.reason, detail=row.detail, origin=row.origin)
            else:
                origin, images = self.make(item, self.fetch(item, read))
                result = result._replace(origin=origin, decoded=True)
        except Rejected as error:
            return result._replace(reason=error.reason.value, detail=json.dumps(error.detail)), ()
        if self._format.is_sharded() and images:
            # The finished record, so that its size is known before any shard is written.
            record = Record(json.loads(item.id), images, json.loads(item.fields))
            return result, [value for _, value in self._format.entries(0, record)]
        return result, images

    def read(self, item: Chosen) -> bytes:
        location = json.loads(item.location)
        if location is None:
            raise Rejected(Reason.MISSING, "the source no longer has it as it was")
        return self._source().read(location, item.fingerprint)

    def fetch(self, item: Chosen, read: Callable[[Chosen], bytes]) -> bytes:
        # A slow network is not the image's fault.
        self._steps.begin(item.rank, timed=not self.is_remote)
        return read(item)

    def make(self, item: Chosen, data: bytes) -> tuple[Origin, Sequence[bytes]]:
        if self._order.arrays:
            self._steps.begin(item.rank)
            return Origin(content_hash(data)), [self._format.from_arrays(data)]
        # Loading the codecs is not the image's doing either.
        self._steps.end()
        from packline.imaging import render

        self._steps.begin(item.rank)
        rendered = render.render(data, self._settings)
        flags = ENLARGED * rendered.enlarged | PADDED * rendered.padded
        return Origin(content_hash(data), rendered.width, rendered.height, flags), rendered.values


def _lost_to(reason: Reason, seconds: float) -> Rejected:
    if reason == Reason.TIMEOUT:
        return Rejected(reason, f"it twice took over {seconds:g} s (run.image_seconds)")
    return Rejected(reason, "it twice killed its worker")


def render_chunk(steps: Steps, order: Order, items: Sequence[Chosen], place: str, nonce: str) -> Resized:
    renderer = _Renderer(steps, order)
    with writing_chunk(place, nonce) as chunk:
        rest = items[len(chunk.results) :]
        coming = filter(renderer.will_read, rest) if renderer.is_remote else ()
        with closing(ReadAhead(renderer.read, coming)) as ahead:
            for item in rest:
                outcome = renderer.outcome(item, ahead.take)
                steps.end()
                chunk.add(*outcome)
    return Resized(
        checksum=chunk.checksum(),
        decoded=sum(result.decoded for result in chunk.results),
        rejected=sum(result.reason is not None for result in chunk.results),
        may_pass=sum(may_pass(result.reason, result.fingerprint) for result in chunk.results),
    )


def any_passes(steps: Steps, order: Order, rejects: Sequence[tuple[Chosen, str | None]]) -> bool:
    """Whether any of these items, each with the reason it was rejected for, would fare otherwise now."""
    renderer = _Renderer(steps, order)
    for item, reason in rejects:
        if item.rank not in steps.failed:
            try:
                data = renderer.fetch(item, renderer.read)
                if reason not in UNREAD:
                    renderer.make(item, data)
            except Rejected as error:
                if may_pass(error.reason, item.fingerprint):
                    continue
            return True
    return False
