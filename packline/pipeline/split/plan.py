"""The split stage: decide which stores to build, and what each may reuse."""

from collections.abc import Mapping, Sequence
from typing import Any

from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.core.splits import held_out_sort_key
from packline.core.steps import StepCode, load_step
from packline.dataset.digests import dump_for_manifest
from packline.dataset.shared_files import check_shared_names
from packline.dataset.stores import IndexedStore
from packline.formats import load_writer
from packline.imaging.augment.transforms import build_transforms
from packline.pipeline.deduplicate import drop_known_duplicates
from packline.pipeline.discover.list_source import summarize_source
from packline.pipeline.rejects import list_retryable_rejects
from packline.pipeline.resize.outdated import OutdatedRecords, has_outdated_records
from packline.pipeline.resize.resizer import ResizeRequest
from packline.pipeline.resize.worker import retry_rejects
from packline.pipeline.run import Run
from packline.pipeline.split import guards
from packline.pipeline.split.assign import split_listing
from packline.pipeline.split.classes import keep_step_classes, number_classes, warn_of_renumbering
from packline.pipeline.split.identify import identify_files
from packline.pipeline.split.resume import stage_stores
from packline.pipeline.split.rules import list_splits
from packline.pipeline.split.stable_splits import pin_moved_files, restore_pins, restore_places
from packline.pipeline.split.store_plans import has_same_content, plan_store, store_name
from packline.pipeline.stage_results import Plan, RejectLimit
from packline.pipeline.staging import PlannedStore
from packline.sources.listing import Listing
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Workers


def plan_pack(run: Run, recipe: ResolvedRecipe, listing: Listing, overwrite: bool) -> Plan:
    run.progress.begin("split")
    stores = run.published()
    splits = _list_run_splits(listing, recipe, stores)
    names = {store_name(recipe, split) for split in splits}
    replaced = [
        name for name in stores if name not in names and guards.is_replaced_by(stores[name], splits, recipe)
    ]
    other_classes = {name: stores[name].entry.classes for name in stores if name not in (*names, *replaced)}
    renumbered = number_classes(listing, recipe, other_classes)
    keep_step_classes(listing, recipe, (stores[name] for name in names & stores.keys() if not overwrite))
    restore_pins(listing, recipe.split, stores, overwrite=overwrite)
    restore_places(listing, recipe.split, {} if overwrite else stores)
    planned, warnings = plan_stores(listing, recipe, splits)
    check_transforms(run.workers, recipe)

    current = _find_up_to_date(run, planned, stores)
    if len(current) < len(planned):
        if identify_files(run, recipe, listing, stores.values()):
            pin_moved_files(listing, recipe.split, stores)
            planned, warnings = plan_stores(listing, recipe, splits)
            current = _find_up_to_date(run, planned, stores)
        current |= {
            one.name
            for one in planned
            if (store := stores.get(one.name)) and store.entry.listing != one.entry.listing
            if has_same_content(store, one) and _is_complete(run, one, store)
        }
    warnings += renumbered + guards.check_pack(run.destination, recipe, planned, stores, current, overwrite)
    warnings += warn_of_renumbering(
        listing, (stores[name] for name in stores if name in {*names, *replaced} - current)
    )
    check_shared_names(run.destination, {one.name: one.entry for one in planned})
    has_valid = "valid" in {*splits, *(one.split for one in stores.values())}
    if load_writer(recipe.output.format).capabilities.needs_valid and not has_valid:
        warnings.append(
            f"Training on {recipe.output.format} needs a valid split, and there is none: give --valid."
        )

    staged = stage_stores(run, [one for one in planned if one.name not in current])
    drop_known_duplicates(staged, stores)
    found = sum(one.items // recipe.copies_in(one.entry.split) for one in planned)
    return Plan(
        names=[one.name for one in planned],
        planned=planned,
        staged=staged,
        current={name: stores[name].open_index().count_rejects() for name in current},
        retired=replaced if overwrite else [],
        reject_limit=_build_reject_limit(recipe, found),
        overwrite=overwrite,
        may_leak=bool(staged)
        or any(not stores[name].entry.recipe["split"]["group_copies"] for name in current),
        summary=summarize_source(recipe, listing, found),
        warnings=list(dict.fromkeys(warnings)),
    )


def _build_reject_limit(recipe: ResolvedRecipe, found: int) -> RejectLimit:
    if recipe.output.index == "filename":
        return RejectLimit(0, "and output.index: filename allows none: fix them, and run again")
    split, allowed = recipe.split, recipe.run.rejects_allowed(found)
    counts = split.limit or split.train or int in (type(split.valid), type(split.test))
    return RejectLimit(
        allowed,
        f"and max_rejects allows {allowed:,}: fix or delete them, or raise --max-rejects",
        "Some of the chosen files were rejected, so a split has fewer records than its count or limit asks for."
        if counts
        else None,
    )


def _load_steps(marker: CrashMarker, code: Sequence[StepCode]) -> None:
    for one in code:
        load_step(one)


def check_transforms(workers: Workers, recipe: ResolvedRecipe) -> None:
    """Check that the steps and transforms load. A worker does it, so the flow never imports them."""
    if recipe.code:
        workers.run(_load_steps, recipe.code)
    if recipe.augment:
        workers.run(_build_transforms, recipe.augment.transforms)


def _build_transforms(marker: CrashMarker, transforms: Sequence[Any]) -> None:
    build_transforms(transforms)


def _list_run_splits(listing: Listing, recipe: Recipe, stores: Mapping[str, IndexedStore]) -> list[str]:
    """The splits to pack. One that this recipe packed before stays in the run, even if it is empty now."""
    made, now = list_splits(recipe.split, listing.metadata.own_splits), dump_for_manifest(recipe)
    earlier = [
        store.split
        for store in stores.values()
        if not recipe.output.single and dump_for_manifest(Recipe.model_validate(store.entry.recipe)) == now
    ]
    # After a new split, the records of a store that is left alone would be in another store too.
    if recipe.split.resplit and not recipe.split.only:
        earlier += [store.split for store in stores.values() if store.format == recipe.output.format]
    chosen = [split for split in made if split in (recipe.split.only or made)]
    return sorted({*chosen, *earlier}, key=held_out_sort_key)


def plan_stores(
    listing: Listing, recipe: ResolvedRecipe, splits: Sequence[str]
) -> tuple[list[PlannedStore], list[str]]:
    """Split the items and plan a store for each split. Also returns warnings."""
    counts, warnings = split_listing(listing, recipe)
    return [plan_store(recipe, listing, one, counts.get(one, 0), warnings.append) for one in splits], warnings


def _find_up_to_date(
    run: Run, planned: Sequence[PlannedStore], stores: Mapping[str, IndexedStore]
) -> set[str]:
    """The stores that are complete, and whose source files have the same names, sizes and times."""
    return {
        one.name
        for one in planned
        if (store := stores.get(one.name)) and store.entry.listing == one.entry.listing
        if _is_complete(run, one, store)
    }


def _is_complete(run: Run, planned: PlannedStore, store: IndexedStore) -> bool:
    """Whether a store of the right items has every key, and no rejected item that would decode now."""
    if not run.scans.has_every_key(store):
        return False
    if OutdatedRecords(store.entry, planned.entry) and run.workers.run(
        has_outdated_records, run.destination.fetch(store), planned.entry
    ):
        return False
    rejects = [
        (item, row.reason)
        for row in list_retryable_rejects(store.open_index())
        if (item := planned.listing.item_at(planned.name, row.rank - row.copy))
    ]
    return not rejects or not run.workers.run(retry_rejects, ResizeRequest.of(planned), rejects)
