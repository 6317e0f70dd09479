"""Search an output's stores for duplicates, and with `split.duplicates: drop`, leave out all but one of each.

Copies are known only once all are decoded. So a store is built whole, and if it has any, built again without
them, from its own records. A later pack starts from what the last one dropped, and so seldom needs that.
"""

from collections.abc import Iterable, Mapping
from functools import partial

from packline.core.errors import UsageError
from packline.dataset.digests import hash_json
from packline.dataset.duplicates.groups import Duplicates, select_comparable, write_duplicates
from packline.dataset.index import DROPPED
from packline.dataset.stores import IndexedStore
from packline.pipeline.run import Run
from packline.pipeline.split.resume import stage_stores
from packline.pipeline.stage_results import BuildResult
from packline.pipeline.staging import StagedStore
from packline.report.duplicates import describe_conflicts
from packline.storage.disk import file_checksum

ExtraCopies = Iterable[tuple[str, str, bool]]


def hash_indexes(stores: Iterable[IndexedStore]) -> str:
    return hash_json(
        [(store.name, store.entry.index_checksum or file_checksum(store.index)) for store in stores]
    )


def name_duplicates_file(stores: Iterable[IndexedStore]) -> str:
    return f"duplicates-{hash_indexes(stores)}.sqlite"


def find_duplicates(run: Run, stores: Iterable[IndexedStore]) -> Duplicates:
    """Search these stores. The result is cached until one of their indexes changes."""
    whole = select_comparable([store for store in stores if store.has_whole_index()])
    found = Duplicates(run.output.cache_file(name_duplicates_file(whole)))
    if not found.is_whole():
        run.workers.run(write_duplicates, whole, found.path)
    return found


def drop_known_duplicates(staged: Iterable[StagedStore], published: Mapping[str, IndexedStore]) -> None:
    for store in staged:
        if store.drops_duplicates and (old := published.get(store.name)) and old in store.reusable_stores:
            copies = ((str(row.detail), row.id, row.content_hash) for row in old.open_index().dropped())
            store.listing.drop(store.name, copies)


def restage_without_duplicates(run: Run, built: BuildResult) -> tuple[BuildResult, list[StagedStore]]:
    """Stage again each store that holds an extra copy, or that dropped an image whose original has gone."""
    run.progress.begin("duplicates")
    published, again = run.published(), []
    stores = published | {name: store.target for name, store in built.stores.items()}
    found = find_duplicates(
        run, sorted(stores.values(), key=lambda store: store.name not in built.plan.names)
    )
    for planned in (one for one in built.plan.planned if one.drops_duplicates):
        name, choice = planned.name, planned.recipe.split.label_conflicts
        if choice == "stop" and found.conflicts():
            raise _make_conflict_error(found)
        list_extra = partial(found.list_extra_copies, name, drops_conflicts=choice == "drop_all")
        if _has_dropped_all_copies(stores[name], list_extra()):
            continue
        planned.listing.drop(name, ((kept, item, None) for item, kept, _ in list_extra()))
        if staged := built.stores.get(name):
            # Counter's sum stops at zero.
            built = built.with_store(
                staged.restart(), decoded=-_count_newly_dropped(staged, published, list_extra())
            )
        else:
            built = built.with_store(stage_stores(run, [planned])[0])
        again.append(built.stores[name])
    return built, again


def _make_conflict_error(found: Duplicates) -> UsageError:
    return UsageError(
        f"{describe_conflicts(found)} Correct the labels, or list the wrong copies in a file for filter.exclude. "
        "Or add --set split.label_conflicts=drop_all to keep no copy of these, or keep_first to keep one."
    )


def _has_dropped_all_copies(store: IndexedStore, extra: ExtraCopies) -> bool:
    spare = dropped = 0
    for *_, is_dropped in extra:
        spare, dropped = spare + 1, dropped + is_dropped
    return spare == dropped == store.open_index().count_left_out(DROPPED)


def _count_newly_dropped(
    store: StagedStore, published: Mapping[str, IndexedStore], extra: ExtraCopies
) -> int:
    """How many of the items that this run decoded will not be records after all."""
    old = published[store.name].open_index() if published.get(store.name) in store.reusable_stores else None
    return sum(
        not (dropped or (old and any(row.position is not None for row in old.rows_of(item))))
        for item, _, dropped in extra
    )
