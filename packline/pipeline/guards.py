"""Refuse a pack that would harm what is already in the output."""

import json
import shutil

from packline.core.errors import UsageError
from packline.core.recipe.model import Recipe
from packline.core.wording import counted
from packline.dataset.digests import content_settings
from packline.dataset.manifest import StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import StoreRef
from packline.formats import format_class
from packline.sources.listing import BY_ITEM, Listing
from packline.storage.disk import bytes_under

# Callers write `+store`, which keeps SQLite from walking all of a store's places for each record.
_PLACES_OF_PACKED = "SELECT 1 FROM items CROSS JOIN places ON item = items.rowid WHERE id = packed.id"


def changed_settings(entry: StoreEntry, recipe: Recipe) -> list[str]:
    before, now = content_settings(Recipe.model_validate(entry.recipe)), content_settings(recipe)
    return [f"{key} was {before[key]} and is now {now[key]}" for key in now if before[key] != now[key]]


def check_content(store: StoreRef, recipe: Recipe) -> None:
    assert store.entry
    if changes := changed_settings(store.entry, recipe):
        raise UsageError(
            f"{store.path} was packed with other settings ({'; '.join(changes[:3])}): "
            "use --overwrite, or choose another output."
        )


def is_rival(store: StoreRef, split: str, recipe: Recipe) -> bool:
    """Whether the store holds that split in a format which the recipe's would stand in for."""
    rules = format_class(recipe.output.format).rules
    assert rules
    return store.split == split and not store.is_companion and not rules.companion


def _joined(listing: Listing, store: StoreRef, sql: str, *values: str) -> tuple[int, str | None]:
    with listing.connect() as db:
        db.execute("ATTACH ? AS old", (bytes(store.index or listing.path),))
        db.execute(BY_ITEM)
        count, example = db.execute(sql, values).fetchone()
    return count, example and json.loads(example)


def moved_items(listing: Listing, store: StoreRef) -> str | None:
    """Half a sentence, if records of the store would now be in another split.

    An id that the source itself gives to items in two splits names two things, and has not moved.
    """
    count, example = _joined(
        listing,
        store,
        f"""SELECT count(*), min(id) FROM old.records AS packed WHERE position IS NOT NULL
        AND EXISTS ({_PLACES_OF_PACKED} AND +store != ?1)
        AND (SELECT count(DISTINCT split) FROM items WHERE id = packed.id) = 1
        AND NOT EXISTS ({_PLACES_OF_PACKED} AND +store = ?1)""",
        store.name,
    )
    return f"{counted(count, 'record')} of {store.path}, such as {example}," if count else None


def kept_records(listing: Listing, store: StoreRef) -> int:
    sql = f"""SELECT count(*), NULL FROM old.records AS packed WHERE position IS NOT NULL
        AND EXISTS ({_PLACES_OF_PACKED} AND +store = ? AND reason IS NULL)"""
    return _joined(listing, store, sql, store.name)[0]


def check_loss(store: StoreRef, kept: int) -> None:
    assert store.entry
    if 2 * kept < store.entry.records:
        raise UsageError(
            f"{store.path} would lose {store.entry.records - kept:,} of its {counted(store.entry.records, 'record')}: "
            "check that the whole source is there, or use --overwrite."
        )


def check_room(output: OutputFolder, needed: float) -> None:
    free = shutil.disk_usage(output.work).free
    if needed > free:
        raise UsageError(
            f"The disk is too full: the new stores need about {needed / 1e6:,.1f} MB beside the old ones, "
            f"and {output.path} has {free / 1e6:,.1f} MB free."
        )


def room_to_rebuild(store: StoreRef, items: int) -> float:
    assert store.entry
    return bytes_under(store.path) * items / max(store.entry.records, 1)
