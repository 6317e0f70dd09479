"""Look at a store, its source and its duplicates, in a worker: a garbled one can crash."""

import functools
import itertools
import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from packline.core.bundles import split_bundle
from packline.core.errors import DataError, PacklineError, Rejected
from packline.core.findings import EXPOSURE_FINDINGS, Finding
from packline.core.messages import shorten_text
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import Schema
from packline.dataset.digests import pixel_settings
from packline.dataset.duplicates.groups import Duplicates, Member
from packline.dataset.index import Index
from packline.dataset.records import Records
from packline.dataset.stores import IndexedStore, StoreRef
from packline.imaging.geometry import compute_placements
from packline.report.duplicates import select_differing
from packline.report.filters import THRESHOLDS, measure_spread
from packline.report.tallies import Tally
from packline.report.thumbnails import (
    SHEET,
    SMALL,
    Limits,
    Thumbnail,
    draw_image,
    draw_record,
    make_placeholder,
    to_percentages,
)
from packline.sources import open_source
from packline.sources.listing import Listing
from packline.workers.crash_marker import CrashMarker

_MOST_PAIRS = 3
_MOST_GROUPS, _MOST_MEMBERS = 12, 4
_MOST_FILTERS = 6
_MOST_FINDINGS, _MOST_CONFLICTS = 4, 4
_SAMPLE = 200


@dataclass(frozen=True)
class Sources:
    """The way from a store's ranks to the files that they were made of."""

    recipe: ResolvedRecipe
    listing: Listing


class _Viewer:
    def __init__(self, marker: CrashMarker, store: StoreRef, sources: Sources | None) -> None:
        marker.begin_reading(f"{store.path} or its source")
        self._marker, self._sources = marker, sources
        self._source = sources and open_source(sources.recipe.source)
        self.store = store.without_damaged_index()
        self.index = self.store.open_index() if isinstance(self.store, IndexedStore) else None
        self.records: Records | None = None
        with suppress(DataError):
            self.records = Records(self.store)

    def stored(self, position: int, limits: Limits = SMALL) -> Thumbnail:
        if not self.records:
            return {
                **make_placeholder(f"record {position}", "not available"),
                "failed": True,
            }
        self._marker.begin(0)
        return draw_record(self.records, position, limits)

    def original(self, rank: int) -> Thumbnail | None:
        if not (self._sources and self._source):
            return None
        self._marker.begin(0)
        item = self._sources.listing.item_at(self.store.name, rank)
        with suppress(Rejected, OSError, PacklineError):
            if item and (location := json.loads(item.location)) is not None:
                data, _ = split_bundle(self._source.read(location, item.fingerprint))
                return draw_image(json.loads(item.id), data, self._sources.recipe.image.orientation)
        return None

    def before(self, position: int) -> Thumbnail | None:
        """The record's source, with the part that was kept marked on it."""
        is_tile = self._sources and self._sources.recipe.tile
        thumbnail = self.original(self.index.at(position).rank) if self.index and not is_tile else None
        if thumbnail and self._sources:
            placement = compute_placements(
                (thumbnail["width"], thumbnail["height"]), 1, pixel_settings(self._sources.recipe)
            )[-1]
            left, top, right, bottom = placement.kept
            thumbnail["kept"] = to_percentages(thumbnail, [left, top, right - left, bottom - top])
        return thumbnail

    def list_filters(self) -> list[str]:
        """Those with a threshold, even if they left nothing out, and any others that did."""
        if not (self.index and isinstance(self.store, IndexedStore)):
            return []
        given = [by for by in THRESHOLDS if self.store.entry.recipe.get("filter", {}).get(by)]
        return list(dict.fromkeys([*given, *self.index.count_excluded()]))

    def filtered(self, by: str) -> dict[str, Any]:
        assert self.index and isinstance(self.store, IndexedStore)
        self._marker.begin(0, timed=False)
        threshold = self.store.entry.recipe.get("filter", {}).get(by) if by in THRESHOLDS else None
        spread, shown = measure_spread(self.index.list_measures(by), threshold), []
        for rank, measure in spread.examples:
            row = self.index.at_rank(rank)
            thumbnail = self.original(rank) or make_placeholder(json.loads(row.id), "not available")
            text = "" if measure is None else f"{round(measure, 2):g}"
            shown.append(thumbnail | {"label": "excluded" if row.reason else "kept", "text": text})
        return {"threshold": threshold, "bins": spread.bins, "thumbnails": shown}

    def flagged(self, finding: Finding) -> list[Thumbnail]:
        rows = itertools.islice(self.index.flagged(finding) if self.index else (), _MOST_FINDINGS)
        return [self.stored(row.position or 0) | {"boxes": [], "other": None} for row in rows]

    def member(self, member: Member, *, with_labels: bool = False) -> Thumbnail:
        thumbnail = self.stored(member.position) if member.position is not None and self.records else None
        thumbnail = (
            thumbnail
            or self.original(member.rank)
            or make_placeholder(json.loads(member.id), "not available")
        )
        hidden = ("other",) if with_labels else ("boxes", "other")
        return {key: value for key, value in thumbnail.items() if key not in hidden} | {
            "label": member.split + ", dropped" * (member.position is None),
            "text": shorten_text(", ".join(member.name_classes()), 60) * with_labels,
        }


def _spread(count: int, most: int) -> list[int]:
    return [number * count // min(count, most) for number in range(min(count, most))]


def summarize_store(
    marker: CrashMarker, store: StoreRef, sources: Sources | None, most: int
) -> dict[str, Any]:
    viewer, tally = _Viewer(marker, store, sources), Tally()
    count = viewer.records.count if viewer.records else 0
    count = store.entry.records if isinstance(store, IndexedStore) else count
    sheet = {position: viewer.stored(position, SHEET) for position in _spread(count, most)}
    shown = [position for position, thumbnail in sheet.items() if "src" in thumbnail]
    pairs = [(viewer.before(shown[at]), sheet[shown[at]]) for at in _spread(len(shown), _MOST_PAIRS)]
    filtered = {by: viewer.filtered(by) for by in viewer.list_filters()[:_MOST_FILTERS]}
    findings = {name: viewer.flagged(finding) for name, finding in EXPOSURE_FINDINGS.items()}
    marker.begin(0, timed=False)
    if viewer.index:
        _count_all(viewer.index, viewer.records.schema if viewer.records else Schema({}), tally)
    elif viewer.records:
        _count_some(viewer.records, tally)
    return {
        "records": count,
        "sheet": list(sheet.values()),
        "findings": findings,
        "pairs": [pair for pair in pairs if pair[0]],
        "sampled": not viewer.index,
        "filtered": filtered,
        "failed": any(thumbnail.get("failed") for thumbnail in sheet.values()),
        **tally.counts(),
    }


def _count_all(index: Index, schema: Schema, tally: Tally) -> None:
    for size in index.count_sizes():
        tally.add_size(*size)
    for fields, count in index.packed_fields(schema.polygons):
        tally.add_classes(schema.name_classes(fields), count)
        tally.add_boxes(schema.boxes_in(fields) or (), count)


def _count_some(records: Records, tally: Tally) -> None:
    for position in _spread(records.count, _SAMPLE):
        with suppress(DataError):
            record = records.record(position, len(records.format.sizes) - 1)
            tally.add_classes(records.schema.name_classes(record))
            tally.add_boxes(records.schema.boxes_in(record) or ())
            if records.format.array_layout() is None:
                tally.add_size(*record["image"].shape[1::-1])


def summarize_duplicates(
    marker: CrashMarker, duplicates: Duplicates, stores: Mapping[str, tuple[StoreRef, Sources | None]]
) -> dict[str, Any]:
    @functools.cache
    def open_viewer(name: str) -> _Viewer:
        return _Viewer(marker, *stores[name])

    conflicts = [
        [open_viewer(one.store).member(one, with_labels=True) for one in select_differing(group)[:2]]
        for group in itertools.islice(duplicates.groups(only_conflicts=True), _MOST_CONFLICTS)
    ]
    groups = []
    for group in itertools.islice(duplicates.groups(), _MOST_GROUPS):
        # The first of each split, so that a leak shows, and then any others.
        firsts: dict[str, Member] = {}
        others, count = [], 0
        for count, member in enumerate(group.members, 1):
            if firsts.setdefault(member.split, member) is not member and count <= _MOST_MEMBERS:
                others.append(member)
        members = [*firsts.values(), *others][:_MOST_MEMBERS]
        shown = [open_viewer(member.store).member(member) for member in members]
        groups.append({"exact": group.exact, "leaks": group.leaks, "count": count, "thumbnails": shown})
    totals = {
        "total": duplicates.count(),
        "leaks": duplicates.leaks(),
        "conflicts_total": duplicates.conflicts(),
    }
    return {"groups": groups, "conflicts": conflicts, **totals}
