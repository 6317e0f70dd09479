"""Look into a numbered store that an old script left. This runs in a worker: garbled pages can crash LMDB."""

import json
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packline.core.errors import DataError, Rejected, UsageError
from packline.core.recipe.model import ResolvedRecipe
from packline.dataset.digests import pixel_settings
from packline.dataset.hashing import checksum
from packline.dataset.ownership import name_taken_error
from packline.dataset.stores import StoreRef
from packline.formats import load_format
from packline.formats.base import FormatReader, size_names
from packline.formats.containers.lmdb import is_lmdb
from packline.sources import open_source
from packline.sources.listing import PlannedItem
from packline.workers.crash_marker import CrashMarker


@dataclass(frozen=True)
class OldStoreSummary:
    positions: Sequence[int]  # of the keys that are there, ascending
    digits: int | None
    declared: int | None  # what `length` says

    @property
    def reach(self) -> int:
        return self.positions[-1] + 1 if self.positions else 0


def summarize_old_store(marker: CrashMarker, path: Path, recipe: ResolvedRecipe) -> OldStoreSummary:
    """Refuse a store with any key that a pack would not write again, since that key would be lost."""
    if marker.failed:
        raise DataError(f"{path} is garbled, and reading it crashes: move it away.")
    marker.begin(0, timed=False)
    labels = size_names(recipe)
    form = load_format(recipe.output.format).reader(path, {"labels": labels})
    suffix = getattr(form, "suffix", None)
    if suffix is None or len(labels) > 1 or path.is_symlink() or not path.is_dir():
        raise name_taken_error(path)
    if is_lmdb(path) == bool(suffix):
        raise name_taken_error(path)
    positions, digits = array("q"), None
    for key in form.container:
        if key == form.count_key:
            continue
        prefix, _, number = key.removesuffix(suffix).rpartition("-")
        is_number = number.isascii() and number.isdecimal() and len(number) < 19
        if prefix != labels[0] or not is_number:
            raise UsageError(
                f"{path} holds {key[:80]}, which is no record of size {labels[0]}: "
                "move that store away, or choose another dataset name."
            )
        positions.append(int(number))
        digits = min(digits or len(number), len(number))
    if suffix and not positions:
        raise name_taken_error(path)
    if len(set(positions)) < len(positions):
        raise UsageError(
            f"{path} mixes keys of several widths: move it away, or choose another dataset name."
        )
    return OldStoreSummary(array("q", sorted(positions)), digits, form.declared_count())


def _good_value(form: FormatReader, position: int) -> bytes | None:
    try:
        value = form.fetch(form.keys_at(position)[0])
        shape = form.unpack(value)["image"].shape
    except (DataError, Rejected):
        return None
    return value if {str(edge) for edge in shape[:2]} == set(form.sizes) else None


def find_first_difference(
    marker: CrashMarker, store: StoreRef, recipe: ResolvedRecipe, sample: Sequence[PlannedItem]
) -> PlannedItem | None:
    """The first item whose record decodes, and has other pixels than the item gives now."""
    import numpy as np

    from packline.imaging.render import render

    form, source, settings = store.open(), open_source(recipe.source), pixel_settings(recipe)
    for item in sample:
        if item.rank in marker.failed:
            continue
        marker.begin(item.rank)
        try:
            old = form.unpack(form.fetch(form.keys_at(item.rank)[0]))["image"]
        except (DataError, Rejected):
            continue
        if item.reason:
            return item
        try:
            (new,) = render(source.read(json.loads(item.location), item.fingerprint), settings).values
        except Rejected:
            return item
        if not np.array_equal(old, form.unpack(new)["image"]):
            return item
    return None


def checksums_in(marker: CrashMarker, store: StoreRef, span: range) -> list[bytes | None]:
    """None for a record that is absent, does not decode or has the wrong size."""
    form = store.open()
    sums = []
    for position in span:
        value = None
        if position not in marker.failed:
            marker.begin(position)
            value = _good_value(form, position)
        sums.append(checksum(value) if value else None)
    return sums
