"""What becomes of one item, in a worker: it is reused from an earlier store, made anew, excluded or rejected."""

import functools
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packline.core.errors import Excluded, Reason, Rejected, UnknownOrientation, UsageError
from packline.core.fields_json import decode_fields, encode_fields
from packline.core.findings import Finding
from packline.core.pixel_settings import PartSettings, PixelSettings, parse_size
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import ClassList, Fields, Schema
from packline.dataset.digests import part_settings, pixel_settings
from packline.dataset.hashing import content_hash, hash_images
from packline.dataset.index import DROPPED, EXCLUDED, UNAVAILABLE, SourceInfo
from packline.dataset.manifest import StoreEntry
from packline.dataset.stores import IndexedStore
from packline.formats import load_writer
from packline.formats.sharded import ShardWriter
from packline.pipeline.resize import filters
from packline.pipeline.resize.chunk_file import ItemResult
from packline.pipeline.resize.deep_images import make_range_error
from packline.pipeline.resize.early_start import find_early_result
from packline.pipeline.resize.item_reader import ItemReader
from packline.pipeline.resize.reuse import ReusableRecords, carry_over
from packline.pipeline.resize.tile_cutter import TileCutter
from packline.pipeline.staging import PlannedStore
from packline.sources.listing import PlannedItem
from packline.workers.crash_marker import CrashMarker

if TYPE_CHECKING:
    from packline.imaging.augment.copies import Augmenter
    from packline.imaging.render import Rendered


@dataclass(frozen=True, kw_only=True)
class ResizeRequest:
    """What a worker needs besides the items."""

    recipe: ResolvedRecipe
    entry: StoreEntry
    arrays: bool
    reusable_stores: Sequence[IndexedStore] = ()
    remake: frozenset[int] = frozenset()

    @classmethod
    def of(cls, store: PlannedStore) -> "ResizeRequest":
        # The classes may be many, and only steps need them.
        entry = store.entry if store.recipe.code else replace(store.entry, classes=[])
        return cls(recipe=store.recipe, entry=entry, arrays=store.listing.metadata.array_layout is not None)


class EncodedItem(NamedTuple):
    images: Sequence[bytes]
    fields: str


@dataclass
class _SourceState:
    """What has been found out about the item so far. It goes into the index even if the item does not."""

    origin: SourceInfo = SourceInfo()  # noqa: RUF009 (a tuple)
    sharpness: float | None = None


class Resizer:
    def __init__(self, marker: CrashMarker, request: ResizeRequest) -> None:
        self._marker, self._request, recipe = marker, request, request.recipe
        self._settings, self._filter = pixel_settings(recipe), recipe.filter or None
        self._augment = recipe.augment_in(request.entry.split)
        # Whether the stored pixels are more than the resized source.
        self._is_altered = bool(self._augment or recipe.code)
        self._schema = Schema(request.entry.schema, request.entry.skeletons)
        self._parts = part_settings(recipe, self._schema.parts)
        self.writer = load_writer(request.entry.format)(Path(), request.entry.options)
        self._reusable = ReusableRecords(request.reusable_stores, recipe, request.entry)
        self.reader = ItemReader(marker, recipe.source, request.entry.token)
        self._known, self._classes = _SourceState(), ClassList(request.entry.classes)
        # The rank of the last decoded item's first copy, and what makes its copies.
        self._last: tuple[int, Callable[[int], EncodedItem]] | None = None
        self._tiles = TileCutter(marker, self._settings, self._parts) if recipe.tile else None
        self._augmenters: dict[PixelSettings, Augmenter] = {}

    def _may_reuse(self, item: PlannedItem) -> bool:
        # A damaged earlier store may be what killed the last worker, so the second try does without.
        is_trusted = item.rank not in self._marker.suspect and item.rank not in self._request.remake
        return bool(self._request.reusable_stores) and is_trusted

    def will_read(self, item: PlannedItem) -> bool:
        is_settled = item.reason or item.copy or item.rank in self._marker.failed
        return not is_settled and not (self._may_reuse(item) and self._reusable.has_item(item))

    def process(self, item: PlannedItem) -> tuple[ItemResult, Sequence[bytes]]:
        listed = item.rank, item.copy, item.id, item.fingerprint, item.stamp, item.size
        if not item.copy:
            self._known = _SourceState()
        known, reason, detail = self._known, item.reason, item.detail
        if reason in (DROPPED, EXCLUDED) and (row := self._reusable.find_row(item)):
            known.origin, known.sharpness = row.origin, row.sharpness
        elif reason == UNAVAILABLE:  # by its hash, a placeholder is known when more URLs give it
            known.origin = SourceInfo(item.content)
        try:
            if not reason:
                reused = self._reuse(item)
                made = reused or self._make(item)
        except Rejected as error:
            # By its hash, a bad file that was only touched is known to be bad still.
            known.origin = SourceInfo(known.origin.content_hash)
            reason, detail = error.reason.value, json.dumps(error.detail)
        except UnknownOrientation:
            raise make_orientation_error(item.id) from None
        except Excluded as left_out:
            reason, detail = EXCLUDED, json.dumps(left_out.by)
        if reason:
            return ItemResult(
                *listed, item.fields, reason, detail, None, known.origin, False, known.sharpness
            ), ()
        as_listed = None if made.fields == item.fields else item.fields
        picture = known.sharpness, hash_images(made.images), self.reader.name_source_file(item)
        result = ItemResult(*listed, made.fields, None, None, as_listed, known.origin, not reused, *picture)
        if isinstance(self.writer, ShardWriter):
            # The finished record, so that its size is known before any shard is written.
            ((_, value),) = self.writer.entries(0, result.as_record(made.images))
            return result._replace(encoded_length=self.writer.shard_format.encoded_length(value)), [value]
        return result, made.images

    def _reuse(self, item: PlannedItem) -> EncodedItem | None:
        """Raises where the item's fate is known without its bytes."""
        if item.rank in self._marker.failed:
            raise describe_crash(self._marker.failed[item.rank], self._marker.seconds)
        if self._filter:
            filters.filter_by_fields(
                self._filter, self._schema, json.loads(item.fields), json.loads(item.location)
            )
        if not self._may_reuse(item):
            return None
        self._marker.begin(item.rank)
        if not (found := self._reusable.take(item)):
            return None
        row, images = found
        self._known.origin, self._known.sharpness = row.origin, row.sharpness
        if row.reason and row.reason != EXCLUDED:
            raise Rejected(Reason(row.reason), json.loads(row.detail or '""'))
        is_measured = self._apply_filters(images[-1] if images and not self._is_altered else None)
        if row.reason and (by := json.loads(row.detail or '""')) in self._request.recipe.steps:
            raise Excluded(by)
        if row.reason or not is_measured:
            return None
        if not self._is_altered:
            return EncodedItem(images, self._transform_fields(item.fields))
        fields = json.loads(item.fields)
        if self._request.recipe.code:  # a class that a step named may have got its label since
            return EncodedItem(
                images, json.dumps(self._schema.relabel(json.loads(row.fields), self._classes.find_label))
            )
        if self._schema.boxes in fields:
            return EncodedItem(images, carry_over(row, item, self._schema) or row.fields)
        return EncodedItem(images, json.dumps(self._add_bucket(fields) | {"copy": item.copy}))

    def _make(self, item: PlannedItem) -> EncodedItem:
        if not self._last or self._last[0] != item.rank - item.copy:
            self._last = item.rank - item.copy, self.decode(item, self.reader.read(item))
        return self._last[1](item.copy)

    def _apply_filters(self, value: bytes | None) -> bool:
        """Raises Excluded. Returns whether all is known that the filter goes by."""
        known = self._known
        if not self._filter or self._request.arrays:
            return True
        filters.filter_by_picture(self._filter, known.origin.width, known.origin.height, known.sharpness)
        if self._filter.min_sharpness and known.sharpness is None:
            from packline.imaging.sharpness import measure_sharpness

            if value is None:
                return False
            known.sharpness = measure_sharpness(value)
            filters.filter_by_picture(self._filter, 0, 0, known.sharpness)
        return True

    def _add_bucket(self, fields: Fields) -> Fields:
        if self._settings.mode != "buckets":
            return fields
        from packline.imaging.geometry import choose_bucket

        size = self._known.origin.width, self._known.origin.height
        bucket = choose_bucket(size, parse_size(self._settings.sizes[0]), self._settings.step)
        return fields | {"bucket": list(bucket), "original_size": list(size)}

    def _transform_fields(self, fields: str) -> str:
        if not self._schema.boxes and self._settings.mode != "buckets":
            return fields
        from packline.imaging.annotations import merge_sizes, transform_annotations

        given, origin = self._add_bucket(decode_fields(fields)), self._known.origin
        each = transform_annotations(
            given, self._schema, (origin.width, origin.height), origin.orientation, self._settings
        )
        return encode_fields(merge_sizes(each, self._schema, self._settings), self._schema)

    @functools.cached_property
    def _render(self) -> "Callable[[bytes, PixelSettings, PartSettings], Rendered]":
        self._marker.end()  # loading the codecs is not an image's doing
        from packline.imaging.parts import render_item

        return render_item

    def _find_augmenter(self, settings: PixelSettings) -> "Augmenter":
        if settings not in self._augmenters:
            self._marker.end()
            from packline.imaging.augment.copies import Augmenter

            self._augmenters[settings] = Augmenter(
                self._augment, self._request.recipe.code, self._classes, self._schema, settings, self._parts
            )
        return self._augmenters[settings]

    def decode(self, item: PlannedItem, data: bytes) -> Callable[[int], EncodedItem]:
        """Returns what makes each of the item's copies, so that they need not all be in memory."""
        file_hash = self._tiles.hash(item, data) if self._tiles else content_hash(data)
        self._known.origin, self._known.sharpness = SourceInfo(file_hash), None
        if self._is_altered:
            data, settings = self._tiles.save(item, data) if self._tiles else (data, self._settings)
            return self._decode_for_copies(item, data, settings)
        if self._request.arrays:
            self._marker.begin(item.rank)
            made = EncodedItem([self.writer.from_arrays(data)], item.fields)
        else:
            render = self._render
            self._marker.begin(item.rank)
            if self._tiles:
                rendered = self._tiles.render(item, data)
            else:
                rendered = find_early_result(file_hash, self._settings) or render(
                    data, self._settings, self._parts
                )
            self._record_source(item, rendered)
            made = EncodedItem(rendered.values, self._transform_fields(item.fields))
        return lambda copy: made

    def _record_source(self, item: PlannedItem, made: "Rendered") -> None:
        made = self._tiles.add_findings(made) if self._tiles else made
        if (
            made.findings & Finding.DARK
            and self._settings.codec != "copy"
            and self._request.recipe.source.is_current
        ):
            raise make_range_error(json.loads(item.id), made.peak)
        found = made.width, made.height, int(made.findings), made.orientation, made.thumbnail
        self._known.origin = SourceInfo(self._known.origin.content_hash, *found)
        self._apply_filters(made.values[-1])

    def _decode_for_copies(
        self, item: PlannedItem, data: bytes, settings: PixelSettings
    ) -> Callable[[int], EncodedItem]:
        augmenter = self._find_augmenter(settings)
        self._marker.begin(item.rank)
        self._record_source(item, rendered := augmenter.decode(data))
        make_copy = augmenter.copies(data, rendered, item.id, self._add_bucket(json.loads(item.fields)))

        def encoded(copy: int) -> EncodedItem:
            self._marker.begin(item.rank - item.copy + copy)
            values, fields = make_copy(copy)
            return EncodedItem(values, json.dumps(fields))

        return encoded


def make_orientation_error(item_id: str) -> UsageError:
    return UsageError(
        f"{json.loads(item_id)} has an EXIF orientation, and its annotations could be for either way up. "
        "If your labelling tool showed it upright, add --set source.upright_boxes=true; if not, false."
    )


def describe_crash(reason: Reason, seconds: float) -> Rejected:
    if reason == Reason.TIMEOUT:
        return Rejected(reason, f"it twice took over {seconds:g} s (run.image_seconds)")
    return Rejected(reason, "it twice killed its worker")
