"""Give each planned store a staging folder and the stores whose records it may reuse, resuming an earlier run."""

from collections.abc import Sequence

from packline.core.errors import DataError
from packline.dataset.index import Index
from packline.dataset.manifest import FORMAT_VERSION
from packline.dataset.output_folder import OutputFolder
from packline.dataset.stores import IndexedStore
from packline.pipeline.rejects import list_retryable_rejects
from packline.pipeline.resize.outdated import OutdatedRecords
from packline.pipeline.run import Run
from packline.pipeline.split import guards
from packline.pipeline.staging import PlannedStore, StagedStore, StagingInfo, list_unfinished


def stage_stores(run: Run, planned: Sequence[PlannedStore]) -> list[StagedStore]:
    stores, earlier = run.published(), list(list_unfinished(run.output))
    resumed: dict[str, StagingInfo] = {}
    for one in planned:
        if same := next((info for info in earlier if _can_resume(run.output, one, info)), None):
            earlier.remove(same)
            resumed[one.name] = same
    rebuilt = [(stores[one.name], one) for one in planned if one.name in stores and one.name not in resumed]
    alike = [(old, new) for old, new in rebuilt if old.entry.pixels == new.entry.pixels]
    guards.check_disk_space(
        run.output, sum(guards.estimate_rebuild_bytes(old, new.items) for old, new in alike)
    )

    wanted = {one.entry.pixels for one in planned}
    reusable_stores = [
        run.destination.fetch(one)
        for one in stores.values()
        if one.entry.pixels in wanted and one.has_whole_index()
    ]
    for info in earlier:
        if info.entry.pixels in wanted:
            run.destination.gather_shards(info.entry.token)
            reusable_stores.append(info.store_in(run.output))
    return [_stage_store(run, one, reusable_stores, resumed.get(one.name)) for one in planned]


def _stage_store(
    run: Run, planned: PlannedStore, reusable_stores: Sequence[IndexedStore], resumed: StagingInfo | None
) -> StagedStore:
    matching = [one for one in reusable_stores if one.entry.pixels == planned.entry.pixels]
    store = StagedStore(
        **vars(planned),
        output=run.output,
        workers=resumed.workers if resumed else run.width,
        # Those of its own name are the likeliest to have an item.
        reusable_stores=sorted(matching, key=lambda one: one.name != planned.name),
    )
    return store.with_entry(token=resumed.entry.token) if resumed else store.start()


def _can_resume(output: OutputFolder, planned: PlannedStore, info: StagingInfo) -> bool:
    """Whether a staging folder was begun for the same items. One of an older format version is only reused."""
    old, new = info.entry, planned.entry
    if info.name != planned.name or info.remake != list(planned.remake) or OutdatedRecords(old, new):
        return False
    if planned.listing.metadata.has_urls:  # a link that has recovered would move every later record
        return False
    if (old.version, old.inputs, old.listing) != (FORMAT_VERSION, new.inputs, new.listing):
        return False
    index = info.store_in(output).index
    try:
        # A reject that now passes would move every later record.
        return not index.exists() or not index.stat().st_size or not list_retryable_rejects(Index(index))
    except DataError:
        return False
