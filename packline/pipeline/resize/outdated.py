"""Find the stored records that a recipe would make differently, though their pixel digest is the same."""

from collections.abc import Sequence

from packline.core.bundles import split_bundle
from packline.core.errors import DataError
from packline.core.findings import Finding
from packline.core.recipe.model import Recipe
from packline.core.schema import FieldType
from packline.dataset.index import IndexRow
from packline.dataset.manifest import StoreEntry
from packline.dataset.records import Records
from packline.dataset.stores import IndexedStore
from packline.imaging.metadata import strip_metadata
from packline.workers.crash_marker import CrashMarker


class OutdatedRecords:
    """Compares an earlier store's entry with a new one. It is false if no record can be outdated."""

    def __init__(self, old: StoreEntry, new: StoreEntry) -> None:
        before, now = old.recipe["image"], new.recipe["image"]
        self._all = _is_augmented_otherwise(old, new)
        self._flags, self._has_metadata = Finding.NONE, False
        if (before["icc"] == "ignore") != (now["icc"] == "ignore") and new.recipe["output"][
            "codec"
        ] != "copy":
            self._flags |= Finding.PROFILE_APPLIED if now["icc"] == "ignore" else Finding.PROFILE_IGNORED
        if before["metadata"] != now["metadata"] and new.recipe["output"]["codec"] == "keep":
            self._flags |= Finding.METADATA_REMOVED
            self._has_metadata = now["metadata"] == "strip"

    def __bool__(self) -> bool:
        return self._all or bool(self._flags)

    def has_row(self, row: IndexRow) -> bool:
        return self._all or bool((row.flags or 0) & self._flags)

    def has_values(self, row: IndexRow, values: Sequence[bytes]) -> bool:
        bundles = map(split_bundle, values if self._has_metadata else ())
        files = (file for image, parts in bundles for file in (image, *parts.values()))
        return any(
            file not in (strip_metadata(file), strip_metadata(file, row.orientation or 1)) for file in files
        )

    def is_in(self, records: Records, row: IndexRow) -> bool:
        sizes = range(len(records.format.sizes) * self._has_metadata)
        return self.has_row(row) or self.has_values(row, [records.checked_image(row, size) for size in sizes])


def _is_augmented_otherwise(old: StoreEntry, new: StoreEntry) -> bool:
    before, now = (Recipe.model_validate(one.recipe).augment_in(one.split) for one in (old, new))
    if not (before and now):
        return False
    if before.independent == now.independent:
        return old.skeletons != new.skeletons
    # One transform draws the same numbers either way. Masks and keypoints have been mended besides.
    is_single = len(now.transforms) == 1 and "transforms" not in next(iter(now.transforms[0].values()))
    return not is_single or not {FieldType.MASKS, FieldType.KEYPOINTS}.isdisjoint(new.schema.values())


def has_outdated_records(marker: CrashMarker, store: IndexedStore, new: StoreEntry) -> bool:
    outdated = OutdatedRecords(store.entry, new)
    try:
        marker.begin_reading(store.path)
        records = Records(store)
        return any(outdated.is_in(records, row) for row in store.open_index().between(0, records.count))
    except DataError:
        return True
