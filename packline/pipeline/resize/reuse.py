"""Copy records from published stores and unfinished ones, so that they are not decoded again."""

import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property

from packline.core.errors import DataError
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import AT_SIZE, FRAME, Schema
from packline.dataset.index import DROPPED, EXCLUDED, UNAVAILABLE, Index, IndexRow
from packline.dataset.manifest import StoreEntry
from packline.dataset.records import Records
from packline.dataset.stores import IndexedStore
from packline.pipeline.rejects import is_retryable
from packline.pipeline.resize.outdated import OutdatedRecords
from packline.sources.listing import PlannedItem


def is_same_file(row: IndexRow, item: PlannedItem) -> bool:
    if row.content_hash and item.content:
        return row.content_hash == item.content
    # A row with no hash, such as an adopted one, has nothing else to go by.
    is_stamped_alike = not row.content_hash or (row.stamp or "") == item.stamp
    return row.id == item.id and row.fingerprint == item.fingerprint and is_stamped_alike


def carry_over(row: IndexRow, item: PlannedItem, schema: Schema) -> str | None:
    """Return an augmented record's fields under the item's class names, if nothing else about its objects is new."""
    if row.as_listed == item.fields:
        return row.fields
    before, now, stored = map(json.loads, (row.as_listed, item.fields, row.fields))
    changed = {name for name in before.keys() | now.keys() if before.get(name) != now.get(name)}
    for name in changed:
        if name in schema.shapes or name == FRAME or name not in now or AT_SIZE in stored:
            return None
        if name not in schema.per_object:
            stored[name] = now[name]
        elif any(name in pair for pair in schema.class_fields) and name in before:
            renamed = dict(pairs := list(zip(before[name], now[name], strict=False)))
            if len(renamed) < len(set(pairs)) or len(before[name]) != len(now[name]):
                return None
            stored[name] = [renamed[one] for one in stored[name]]
        else:
            return None
    return json.dumps(stored)


class ReusableRecords:
    """They all have the store's pixel settings, so the same file means equal images."""

    def __init__(self, stores: Sequence[IndexedStore], recipe: ResolvedRecipe, entry: StoreEntry) -> None:
        self._stores, self._max_pixels = stores, recipe.image.max_pixels
        self._schema = Schema(entry.schema)
        self._has_steps, self._has_boxes = bool(recipe.code), bool(self._schema.boxes)
        self._augmented = bool(recipe.augment_in(entry.split) or recipe.code)
        self._outdated = [OutdatedRecords(store.entry, entry) for store in stores]
        self._opened: dict[int, Records | None] = {}

    @cached_property
    def _indexes(self) -> dict[int, Index]:
        indexes: dict[int, Index] = {}
        for number, store in enumerate(self._stores):
            with suppress(DataError):
                indexes[number] = store.open_index()
        return indexes

    def _rows(self, item: PlannedItem) -> Iterator[tuple[int, IndexRow]]:
        # Augmentation is seeded by the id, and a step sees it.
        ids = [item.id] if self._augmented or not item.former_id else [item.former_id, item.id]
        for item_id, (number, index) in itertools.product(ids, self._indexes.items()):
            with suppress(DataError, TypeError, ValueError):
                for row in index.rows_of(item_id, item.copy):
                    is_outdated = not (row.reason or item.reason) and self._outdated[number].has_row(row)
                    if is_same_file(row, item) and self._fits(row, item) and not is_outdated:
                        yield number, row

    def _fits(self, row: IndexRow, item: PlannedItem) -> bool:
        if item.reason in (DROPPED, EXCLUDED):  # it wants only what decoding found out
            return row.content_hash is not None
        if row.reason in (DROPPED, UNAVAILABLE) or is_retryable(row.reason, row.fingerprint):
            return False
        # Boxes can be a reason to reject an item, and can steer its augmentation.
        is_changed = (row.reason or self._augmented) and row.as_listed != item.fields
        if is_changed and self._has_boxes and not (row.reason or self._has_steps):
            is_changed = not carry_over(row, item, self._schema)
        if is_changed and (self._has_boxes or self._has_steps or FRAME in json.loads(row.as_listed)):
            return False
        # An adopted record does not say how large its source was.
        return row.width * row.height <= self._max_pixels and bool(
            row.width or row.reason or not self._has_boxes
        )

    def find_row(self, item: PlannedItem) -> IndexRow | None:
        return next((row for _, row in self._rows(item)), None)

    def has_item(self, item: PlannedItem) -> bool:
        """Looks at the indexes alone, which cannot crash."""
        return any(self._rows(item))

    def take(self, item: PlannedItem) -> tuple[IndexRow, list[bytes]] | None:
        """The item's row with its images, or with none where it was rejected or excluded."""
        for number, row in sorted(self._rows(item), key=lambda found: found[1].reason == EXCLUDED):
            if row.reason:
                return row, []
            with suppress(DataError, OSError, ValueError):
                if number not in self._opened:
                    # Stays None if the store does not open, so that it is tried once.
                    self._opened[number] = None
                    self._opened[number] = Records(self._stores[number])
                if records := self._opened[number]:
                    values = [records.checked_image(row, size) for size in range(len(records.format.sizes))]
                    if not self._outdated[number].has_values(row, values):
                        return row, values
        return None
