"""Read a store's pictures for the model, in a worker: a garbled one can crash."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from packline.core.bundles import split_bundle
from packline.core.errors import DataError, Rejected, UsageError
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import FieldType
from packline.core.tiles import SOURCE_ID
from packline.dataset.contents.rows import open_cached
from packline.dataset.stores import StoreRef
from packline.workers.crash_marker import CrashMarker


class Picture(NamedTuple):
    position: int
    id: str
    # None where it cannot be read.
    image_hash: str | None
    class_name: str | None
    # What it was cut from, as JSON, if it is a tile.
    whole: str | None


def count_records(marker: CrashMarker, store: StoreRef, version: str) -> int:
    marker.begin_reading(store.path)
    rows = open_cached(store, version)
    if rows.records.format.array_layout() is not None:
        raise UsageError(f"{store.path} holds arrays, and only pictures can be audited.")
    return rows.count


def list_pictures(marker: CrashMarker, store: StoreRef, version: str, span: range) -> list[Picture]:
    """Of augmented copies, the first stands for all."""
    marker.begin_reading(store.path)
    rows, pictures = open_cached(store, version), []
    named = [name for name, kind in rows.schema.types.items() if kind == FieldType.CLASS]
    for row in (row for row in rows.between(span.start, span.stop) if not row.copy):
        fields, image_hash = json.loads(row.fields), None
        with suppress(DataError):
            image_hash = rows.find_image_hash(row)
        label = fields.get(named[0] if named else "label")
        name = json.dumps(label) if isinstance(label, str | int) else None
        whole = json.dumps(fields[SOURCE_ID]) if SOURCE_ID in fields else None
        pictures.append(Picture(row.position or 0, row.id, image_hash, name, whole))
    return pictures


def load_pixels(
    marker: CrashMarker, store: StoreRef, version: str, positions: Sequence[int], edge: int
) -> dict[int, NDArray[np.uint8]]:
    """Each is stretched to a square, so that all of it counts. One that cannot be read is left out."""
    from packline.imaging.render import load

    records, loaded = open_cached(store, version).records, {}
    settings = PixelSettings(
        mode="stretch", sizes=(edge,), filter="bicubic", orientation="ignore", codec="raw"
    )
    for position in (position for position in positions if position not in marker.failed):
        marker.begin(position)
        with suppress(DataError, Rejected):
            picture = load(split_bundle(records.image(position, len(records.format.sizes) - 1))[0], settings)
            loaded[position] = np.asarray(picture.resize_to(picture.placements[0]).convert("RGB"))
    return loaded
