"""Plan a pack again with what decoding has found out: copies in two splits or folds, and classes that a step has named.

The stores are then built once more, from the records that they hold already.
"""

from dataclasses import replace

from packline.core.schema import Schema
from packline.pipeline.run import Run
from packline.pipeline.split.classes import add_classes
from packline.pipeline.split.copies import find_copy_groups, pin_copies
from packline.pipeline.split.plan import plan_stores
from packline.pipeline.split.resume import stage_stores
from packline.pipeline.split.rules import list_divided_splits
from packline.pipeline.stage_results import BuildResult, Plan
from packline.pipeline.staging import StagedStore


def needs_review(plan: Plan) -> bool:
    return bool(plan.planned and plan.staged and plan.planned[0].recipe.code) or bool(_list_divided(plan))


def _list_divided(plan: Plan) -> list[str]:
    """The names of the stores among which copies may be moved. The run has to have all of them."""
    if not plan.may_leak:
        return []
    recipe, own = plan.planned[0].recipe, plan.planned[0].listing.metadata.own_splits
    names = {one.entry.split: one.name for one in plan.planned}
    splits = list_divided_splits(recipe.split, own) or ["train"] * bool(recipe.split.folds)
    is_free = recipe.split.group_copies and recipe.output.index != "filename" and names.keys() >= set(splits)
    return [names[split] for split in splits] if is_free else []


def review_plan(run: Run, built: BuildResult) -> tuple[BuildResult, list[StagedStore]]:
    """Returns the stores that have to be built again."""
    has_new_classes = _add_step_classes(built)
    if not (_join_copies(run, built) or has_new_classes):
        return built, []
    plan, first = built.plan, built.plan.planned[0]
    planned, warnings = plan_stores(first.listing, first.recipe, [one.entry.split for one in plan.planned])
    tokens = {store.entry.token for store in built.stores.values()}
    staged = [one.restart() if one.entry.token in tokens else one for one in stage_stores(run, planned)]
    warnings = list(
        dict.fromkeys([*(one for one in plan.warnings if "split is empty" not in one), *warnings])
    )
    built = replace(built, plan=replace(plan, planned=planned, warnings=warnings), rejected={})
    for store in staged:
        built = built.with_store(store)
    return built, staged


def _add_step_classes(built: BuildResult) -> bool:
    first, names = built.plan.planned[0], set[str]()
    for store in built.stores.values() if first.recipe.code else ():
        known = set(map(tuple, store.entry.classes))
        found = store.target.open_index().list_classes(Schema(store.entry.schema))
        names.update(name for label, name in found if (label, name) not in known)
    if names:
        add_classes(first.listing, first.recipe, sorted(names))
    return bool(names)


def _join_copies(run: Run, built: BuildResult) -> bool:
    if not (names := _list_divided(built.plan)):
        return False
    run.progress.begin("copies")
    first, published = built.plan.planned[0], run.published()
    stores = [built.stores[name].target if name in built.stores else published[name] for name in names]
    if groups := run.workers.run(find_copy_groups, stores, first.recipe, run.output.work):
        earlier = (
            {}
            if built.plan.overwrite
            else {published[name].split: published[name] for name in names if name in published}
        )
        pin_copies(first.listing, first.recipe.split, groups, earlier)
    return bool(groups)
