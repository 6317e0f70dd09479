"""The split stage: decide which stores to build, and what each may reuse."""

from collections.abc import Mapping, Sequence
from typing import Any

from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.core.splits import held_out_first
from packline.dataset.digests import for_manifest
from packline.dataset.stores import IndexedStore
from packline.imaging.augment.transforms import transforms_of
from packline.pipeline import guards
from packline.pipeline.deduplicate import drop_as_before
from packline.pipeline.discover import reading_of
from packline.pipeline.rejects import retryable_rejects
from packline.pipeline.resize import ResizeRequest, any_passes
from packline.pipeline.resume import stage_stores
from packline.pipeline.run import Run
from packline.pipeline.split import split_listing
from packline.pipeline.stage_results import Plan, RejectLimit
from packline.pipeline.staging import PlannedStore
from packline.pipeline.store_plans import plan_store
from packline.sources.listing import Listing
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Workers


def plan_pack(run: Run, recipe: ResolvedRecipe, listing: Listing, overwrite: bool) -> Plan:
    run.progress.begin("split")
    stores = run.published()
    counts, warnings = split_listing(listing, recipe)
    counts |= _vanished_splits(stores, recipe, counts)
    check_transforms(run.workers, recipe)
    planned = [
        plan_store(recipe, listing, split, counts[split], warnings.append)
        for split in sorted(counts, key=held_out_first)
    ]
    warnings += guards.check_pack(run.destination, recipe, planned, stores, overwrite)
    current = {
        one.name: stores[one.name].open_index().count_rejects()
        for one in planned
        if one.name in stores and _is_current(run, one, stores[one.name])
    }
    staged = stage_stores(run, [one for one in planned if one.name not in current])
    drop_as_before(staged, stores)
    found = sum(counts.values())
    return Plan(
        names=[one.name for one in planned],
        planned=planned,
        staged=staged,
        current=current,
        reject_limit=_reject_limit(recipe, found),
        overwrite=overwrite,
        facts={
            "source": recipe.source.path,
            "kind": recipe.source.kind,
            "reading": reading_of(recipe.source.kind, listing),
            "found": found,
            "ignored": listing.facts.ignored,
        },
        warnings=list(dict.fromkeys(warnings)),
    )


def _reject_limit(recipe: ResolvedRecipe, found: int) -> RejectLimit:
    if recipe.output.index == "filename":
        return RejectLimit(0, "and output.index: filename allows none: mend them, and run again")
    split, allowed = recipe.split, recipe.run.rejects_allowed(found)
    counts = split.limit or split.train or int in (type(split.valid), type(split.test))
    return RejectLimit(
        allowed,
        f"and max_rejects allows {allowed:,}: mend or delete them, or raise --max-rejects",
        "Counts and limits choose before decoding, so a reject is not made up for." if counts else None,
    )


def check_transforms(workers: Workers, recipe: Recipe) -> None:
    """In a worker, which spares the flow loading albumentations."""
    if recipe.augment:
        workers.run(_build_transforms, recipe.augment.transforms)


def _build_transforms(marker: CrashMarker, transforms: Sequence[Any]) -> None:
    transforms_of(transforms)


def _vanished_splits(
    stores: Mapping[str, IndexedStore], recipe: Recipe, counts: Mapping[str, int]
) -> dict[str, int]:
    """Splits that this very recipe once found in the source. They are now empty, not out of the run."""
    now = for_manifest(recipe)
    return {
        store.split: 0
        for store in stores.values()
        if store.split not in counts and not recipe.output.single
        if for_manifest(Recipe.model_validate(store.entry.recipe)) == now
    }


def _is_current(run: Run, planned: PlannedStore, store: IndexedStore) -> bool:
    """Whether the published store is just what building the planned one would give."""
    if store.entry.inputs != planned.entry.inputs or not run.scans.has_every_key(store):
        return False
    rejects = [
        (item, row.reason)
        for row in retryable_rejects(store.open_index())
        if (item := planned.listing.item_at(planned.name, row.rank))
    ]
    return not rejects or not run.workers.run(any_passes, ResizeRequest.of(planned), rejects)
