"""Search an output's stores for duplicates, and with `split.duplicates: drop`, leave the spare ones out.

Copies are known only once all are decoded. So a stage is built whole, and if it has any, built again without
them, from its own records. A later pack starts from what the last one dropped, and so seldom needs that.
"""

from packline.dataset.checks import has_whole_index
from packline.dataset.digests import digest_of
from packline.dataset.duplicates.groups import Duplicates, comparable, write_duplicates
from packline.dataset.index import DROPPED, Index
from packline.dataset.stores import StoreRef
from packline.pipeline.plan import open_stages
from packline.pipeline.run import Job
from packline.pipeline.staging import StagedStore
from packline.storage.disk import file_checksum


def digest_of_indexes(stores: list[StoreRef]) -> str:
    return digest_of(
        [
            (store.name, store.entry.index_checksum or file_checksum(store.index))
            for store in stores
            if store.entry and store.index
        ]
    )


def find_duplicates(job: Job, stores: list[StoreRef]) -> Duplicates:
    """The answer is kept until an index changes."""
    stores = comparable([store for store in stores if has_whole_index(store)])
    found = Duplicates(job.output.kept(f"duplicates-{digest_of_indexes(stores)}.sqlite"))
    if not found.is_whole():
        job.workers.run(write_duplicates, stores, found.path)
    return found


def _droppers(job: Job) -> list[StagedStore]:
    return [stage for stage in job.planned if stage.drops_duplicates]


def drop_as_before(job: Job) -> None:
    stores = job.published()
    for stage in _droppers(job):
        old = stores.get(stage.name)
        if stage in job.stages and old in stage.donors and old and old.index:
            sql = "SELECT detail, id, fingerprint FROM records WHERE position IS NULL AND reason = ?"
            stage.listing.drop(stage.name, Index(old.index).query(sql, DROPPED))


def stages_to_rebuild(job: Job) -> list[StagedStore]:
    """Begin again each store that holds a spare copy, or has dropped what is no longer one."""
    job.begin("duplicates")
    published = job.published()
    stores = published | {stage.name: stage.located for stage in job.stages}
    found = find_duplicates(job, sorted(stores.values(), key=lambda store: store.name not in job.names))
    again = [stage for stage in _droppers(job) if not _is_settled(stores[stage.name], found)]
    for stage in again:
        stage.listing.drop(stage.name, ((kept, item, None) for item, kept, _ in found.spare(stage.name)))
        if stage in job.stages:
            job.decoded[stage.name] -= min(job.decoded[stage.name], _newly_dropped(stage, published, found))
            stage.begin_again()
        else:
            job.scanned.discard(stage.name)
            job.standing_rejects -= stores[stage.name].open_index().count_rejects()
            open_stages(job, [stage])
    return again


def _is_settled(store: StoreRef, found: Duplicates) -> bool:
    spare = dropped = 0
    for *_, is_dropped in found.spare(store.name):
        spare, dropped = spare + 1, dropped + is_dropped
    return spare == dropped == store.open_index().count_dropped()


def _newly_dropped(stage: StagedStore, published: dict[str, StoreRef], found: Duplicates) -> int:
    """How many of the items that this run decoded will not be records after all."""
    old = published[stage.name].open_index() if published.get(stage.name) in stage.donors else None
    held = "SELECT 1 FROM records WHERE id = ? AND position IS NOT NULL"
    return sum(
        not (dropped or (old and old.value(held, item))) for item, _, dropped in found.spare(stage.name)
    )
