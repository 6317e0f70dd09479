"""Refuse a pack that would harm what is already in the output."""

import shutil
from collections.abc import Collection, Mapping, Sequence

from packline.core.errors import UsageError
from packline.core.messages import format_count
from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.dataset.destination import Destination
from packline.dataset.digests import content_settings
from packline.dataset.locating import locate
from packline.dataset.manifest import StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import name_taken_error
from packline.dataset.stores import IndexedStore
from packline.formats import load_writer
from packline.pipeline.split.changes import StoreChanges, predict_changes
from packline.pipeline.split.store_plans import store_name
from packline.pipeline.staging import PlannedStore
from packline.storage.disk import measure_disk_usage
from packline.storage.paths import is_within
from packline.storage.urls import is_url


def check_pack(
    destination: Destination,
    recipe: ResolvedRecipe,
    planned: Sequence[PlannedStore],
    stores: Mapping[str, IndexedStore],
    current: Collection[str],
    overwrite: bool,
) -> list[str]:
    """Raise UsageError, or return warnings. The stores in `current` would hold what they hold."""
    for one in planned:
        if one.name not in stores and destination.is_occupied(one.name):
            raise name_taken_error(destination.output.store(one.name))
        replaced_stores = [
            store for store in stores.values() if is_replaced_by(store, [one.entry.split], recipe)
        ]
        _check_source_survives(destination, recipe, [one.name, *(store.name for store in replaced_stores)])
        if not overwrite:
            for store in [stores[one.name]] if one.name in stores else replaced_stores:
                check_content(store, recipe)

    listing, by_name, warnings = planned[0].listing, {one.name: one for one in planned}, []
    for name, store in stores.items():
        new = by_name.get(name)
        is_sibling = name == store_name(recipe, store.split) and store.format == recipe.output.format
        if name in current or not (new or is_sibling):
            continue
        changes = StoreChanges(new.items if new else 0, None)
        if store.has_whole_index():
            changes = predict_changes(store, listing)
        is_other_source = store.entry.recipe["source"]["path"] != recipe.source.path
        if changes.moved and not new and (overwrite or is_other_source):
            warnings.append(
                f"{changes.moved} have ids that are now in another split too. That store is left as it was."
            )
        elif changes.moved and not overwrite:
            raise UsageError(
                f"{changes.moved} would change split: "
                "use --overwrite, or split by a plain fraction, which moves nothing."
            )
        if new and not overwrite:
            check_loss(store, changes.kept)
    return warnings


def _check_source_survives(destination: Destination, recipe: ResolvedRecipe, names: Sequence[str]) -> None:
    source, output = recipe.source, destination.output
    if is_url(source.path):
        replaced = [f"{destination.name}/{name}" for name in (*names, ".work")]
    else:
        replaced = [*(str(output.store(name)) for name in names), str(output.work)]
    read = list(source.paths)
    if source.kind == "store" and not is_url(source.path):  # its stores may be links
        read += [str(store.path) for store in locate(source.path).stores]
    if any(is_within(path, place) for path in read for place in replaced):
        raise UsageError(
            f"The new store would replace its own source, {source.path}: choose another folder for the output."
        )


def changed_settings(entry: StoreEntry, recipe: Recipe) -> list[str]:
    before, now = content_settings(Recipe.model_validate(entry.recipe)), content_settings(recipe)
    return [f"{key} was {before[key]} and is now {now[key]}" for key in now if before[key] != now[key]]


def check_content(store: IndexedStore, recipe: Recipe) -> None:
    if changes := changed_settings(store.entry, recipe):
        raise UsageError(
            f"{store.path} was packed with other settings ({'; '.join(changes[:3])}): "
            "use --overwrite, or choose another output."
        )


def is_replaced_by(store: IndexedStore, splits: Collection[str], recipe: Recipe) -> bool:
    """Whether the store holds one of these splits in a format which the recipe's would stand in for."""
    capabilities = load_writer(recipe.output.format).capabilities
    return store.split in splits and not store.is_companion and not capabilities.companion


def check_loss(store: IndexedStore, kept: int) -> None:
    if 2 * kept < store.entry.records:
        raise UsageError(
            f"{store.path} would lose {store.entry.records - kept:,} "
            f"of its {format_count(store.entry.records, 'record')}: "
            "check that the whole source is there, or use --overwrite."
        )


def check_disk_space(output: OutputFolder, needed: float) -> None:
    free = shutil.disk_usage(output.work).free
    if needed > free:
        raise UsageError(
            f"The disk is too full: the new stores need about {needed / 1e6:,.1f} MB beside the old ones, "
            f"and {output.path} has {free / 1e6:,.1f} MB free."
        )


def estimate_rebuild_bytes(store: IndexedStore, items: int) -> float:
    return measure_disk_usage(store.path) * items / max(store.entry.records, 1)
