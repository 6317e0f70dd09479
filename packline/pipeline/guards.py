"""Refuse a pack that would harm what is already in the output."""

import json
import shutil
from collections.abc import Mapping, Sequence

from packline.core.errors import UsageError
from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.core.wording import counted
from packline.dataset.destination import Destination
from packline.dataset.digests import content_settings
from packline.dataset.manifest import StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import name_taken
from packline.dataset.stores import IndexedStore
from packline.formats import writer_class
from packline.pipeline.staging import PlannedStore
from packline.pipeline.store_plans import store_name
from packline.sources.listing import BY_ITEM, Listing
from packline.storage.disk import bytes_under

# Callers write `+store`, which keeps SQLite from walking all of a store's places for each record.
_PLACES_OF_PACKED = "SELECT 1 FROM items CROSS JOIN places ON item = items.rowid WHERE id = packed.id"


def check_pack(
    destination: Destination,
    recipe: ResolvedRecipe,
    planned: Sequence[PlannedStore],
    stores: Mapping[str, IndexedStore],
    overwrite: bool,
) -> list[str]:
    """Raise UsageError, or return warnings."""
    for one in planned:
        if one.name not in stores and destination.is_occupied(one.name):
            raise name_taken(destination.output.store(one.name))
        rivals = [store for store in stores.values() if is_rival(store, one.entry.split, recipe)]
        if not overwrite:
            for store in [stores[one.name]] if one.name in stores else rivals:
                check_content(store, recipe)

    listing, by_name, warnings = planned[0].listing, {one.name: one for one in planned}, []
    for name, store in stores.items():
        new = by_name.get(name)
        if new and store.entry.inputs == new.entry.inputs:
            continue  # it would hold the same items
        whole_index = store.has_whole_index()
        is_sibling = name == store_name(recipe, store.split) and store.format == recipe.output.format
        moved = whole_index and (new or is_sibling) and moved_items(listing, store)
        if moved and not new and (overwrite or store.entry.recipe["source"]["path"] != recipe.source.path):
            warnings.append(
                f"{moved} have ids that are now in another split too. That store is left as it was."
            )
        elif moved and not overwrite:
            raise UsageError(
                f"{moved} would change split: use --overwrite, or split by a plain fraction, which moves nothing."
            )
        if new and not overwrite:
            check_loss(store, kept_records(listing, store) if whole_index else new.items)
    return warnings


def changed_settings(entry: StoreEntry, recipe: Recipe) -> list[str]:
    before, now = content_settings(Recipe.model_validate(entry.recipe)), content_settings(recipe)
    return [f"{key} was {before[key]} and is now {now[key]}" for key in now if before[key] != now[key]]


def check_content(store: IndexedStore, recipe: Recipe) -> None:
    if changes := changed_settings(store.entry, recipe):
        raise UsageError(
            f"{store.path} was packed with other settings ({'; '.join(changes[:3])}): "
            "use --overwrite, or choose another output."
        )


def is_rival(store: IndexedStore, split: str, recipe: Recipe) -> bool:
    """Whether the store holds that split in a format which the recipe's would stand in for."""
    rules = writer_class(recipe.output.format).rules
    return store.split == split and not store.is_companion and not rules.companion


def _joined(listing: Listing, store: IndexedStore, sql: str, *values: str) -> tuple[int, str | None]:
    with listing.connect() as db:
        db.execute("CREATE TEMP TABLE packed (id TEXT)")
        db.executemany("INSERT INTO packed VALUES (?)", zip(store.open_index().packed_ids()))
        db.execute(BY_ITEM)
        count, example = db.execute(sql, values).fetchone()
    return count, example and json.loads(example)


def moved_items(listing: Listing, store: IndexedStore) -> str | None:
    """Half a sentence, if records of the store would now be in another split.

    An id that the source itself gives to items in two splits names two things, and has not moved.
    """
    count, example = _joined(
        listing,
        store,
        f"""SELECT count(*), min(id) FROM packed
        WHERE EXISTS ({_PLACES_OF_PACKED} AND +store != ?1)
        AND (SELECT count(DISTINCT split) FROM items WHERE id = packed.id) = 1
        AND NOT EXISTS ({_PLACES_OF_PACKED} AND +store = ?1)""",
        store.name,
    )
    return f"{counted(count, 'record')} of {store.path}, such as {example}," if count else None


def kept_records(listing: Listing, store: IndexedStore) -> int:
    sql = f"""SELECT count(*), NULL FROM packed
        WHERE EXISTS ({_PLACES_OF_PACKED} AND +store = ? AND reason IS NULL)"""
    return _joined(listing, store, sql, store.name)[0]


def check_loss(store: IndexedStore, kept: int) -> None:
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


def room_to_rebuild(store: IndexedStore, items: int) -> float:
    return bytes_under(store.path) * items / max(store.entry.records, 1)
