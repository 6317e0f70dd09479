"""The resize stage, in a worker: copy each item from a donor, or read, decode, resize and encode it."""

import functools
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import xxhash

from packline.errors import DataError, Reason, Rejected
from packline.output.index import ENLARGED, PADDED, Origin, content_hash
from packline.output.locating import Located
from packline.packing.chunk_file import Result, read_results
from packline.packing.listing import Chosen
from packline.packing.rejects import UNREAD, may_pass
from packline.reading import Records
from packline.recipe.content import pixel_settings
from packline.recipe.model import Recipe, SourceSettings
from packline.sources import open_source
from packline.sources.base import Source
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
    def __init__(self, order: Order) -> None:
        assert order.target.entry
        self._order = order
        self._source = _source(order.recipe.source, order.target.entry.token)
        self._settings = pixel_settings(order.recipe)
        self._format = order.target.open()

    @functools.cached_property
    def _donors(self) -> list[Records]:
        opened = []
        for donor in self._order.donors:
            with suppress(DataError, OSError):
                opened.append(Records(donor))
        return opened

    def result(self, item: Chosen, steps: Steps) -> Result:
        result = Result(
            item.rank, item.id, item.fingerprint, item.fields, reason=item.reason, detail=item.detail
        )
        if item.reason:
            return result
        try:
            if item.rank in steps.failed:
                raise _lost_to(steps.failed[item.rank], steps.seconds)
            steps.begin(item.rank)
            # A garbled donor may be what killed the last worker, so the second try does without.
            reusable = item.rank not in steps.suspect and item.rank not in self._order.remake
            return (reusable and self._donated(result)) or self.made(result, self.read(item))
        except Rejected as error:
            return result._replace(reason=error.reason.value, detail=json.dumps(error.detail))

    def read(self, item: Chosen) -> bytes:
        location = json.loads(item.location)
        if location is None:
            raise Rejected(Reason.MISSING, "the source no longer has it as it was")
        return self._source.read(location, item.fingerprint)

    def made(self, result: Result, data: bytes) -> Result:
        if self._order.arrays:
            images, origin = [self._format.from_arrays(data)], Origin(content_hash(data))
            return result._replace(images=images, origin=origin, decoded=True)
        from packline.imaging import render

        rendered = render.render(data, self._settings)
        flags = ENLARGED * rendered.enlarged | PADDED * rendered.padded
        origin = Origin(content_hash(data), rendered.width, rendered.height, flags)
        return result._replace(images=rendered.values, origin=origin, decoded=True)

    def _donated(self, result: Result) -> Result | None:
        for donor in self._donors:
            assert donor.index
            with suppress(DataError, OSError, ValueError):
                for row in donor.index.rows("id = ? AND fingerprint = ?", result.id, result.fingerprint):
                    if row.reason is None and row.width * row.height <= self._settings.max_pixels:
                        entries = row.entries()[: len(self._format.labels)]
                        images = [donor.checked_image(*entry) for entry in entries]
                        return result._replace(images=images, origin=row.origin)
                    if row.reason and not may_pass(row.reason, row.fingerprint):
                        return result._replace(reason=row.reason, detail=row.detail)
        return None


def _lost_to(reason: Reason, seconds: float) -> Rejected:
    if reason == Reason.TIMEOUT:
        return Rejected(reason, f"it twice took over {seconds:g} s (run.image_seconds)")
    return Rejected(reason, "it twice killed its worker")


def render_chunk(steps: Steps, order: Order, items: Sequence[Chosen], path: Path) -> Resized:
    """Each result is written at once, so that a worker that takes over from a dead one goes on from there."""
    renderer, digest = _Renderer(order), xxhash.xxh3_128()
    receipt = Resized(checksum="", decoded=0, rejected=0, may_pass=0)

    def counted(result: Result) -> bytes:
        digest.update(data := result.as_bytes())
        receipt["decoded"] += result.decoded
        receipt["rejected"] += result.reason is not None
        receipt["may_pass"] += may_pass(result.reason, result.fingerprint)
        return data

    path.parent.mkdir(exist_ok=True)
    with path.open("r+b" if steps.suspect else "w+b") as file:
        kept = [len(counted(result)) for result in read_results(file)]
        file.truncate(file.seek(sum(kept)))
        for item in items[len(kept) :]:
            result = renderer.result(item, steps)
            steps.end()
            file.write(counted(result))
            file.flush()
    return {**receipt, "checksum": digest.hexdigest()}


def any_passes(steps: Steps, order: Order, rejects: Sequence[tuple[Chosen, str | None]]) -> bool:
    """Whether any of these items, each with the reason it was rejected for, would be treated otherwise now."""
    renderer = _Renderer(order)
    for item, reason in rejects:
        if item.rank not in steps.failed:
            steps.begin(item.rank)
            try:
                data = renderer.read(item)
                if reason not in UNREAD:
                    renderer.made(Result(item.rank, item.id, item.fingerprint, item.fields), data)
            except Rejected as error:
                if may_pass(error.reason, item.fingerprint):
                    continue
            return True
    return False
