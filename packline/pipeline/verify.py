"""The verify stage: close a staged store, and read it back."""

from packline.dataset.checks import check_store
from packline.dataset.contents.fingerprint import fingerprint_store
from packline.dataset.key_checks import Depth
from packline.pipeline.run import Run
from packline.pipeline.serialize.writer import finalize_store
from packline.pipeline.staging import StagedStore, StagingDamaged


def verify_store(run: Run, store: StagedStore, records: int) -> StagedStore:
    """Returns the store with its count of records, and their fingerprint."""
    run.progress.begin(f"verify {store.name}", records)
    run.destination.gather_shards(store.entry.token)
    run.writer.run(finalize_store, store.target, store.listing, store.items, records)
    store = store.with_entry(records=records, shards=sum(1 for _ in store.target.open_index().shards()))
    found = check_store(run.workers, store.target, Depth.SAMPLE, run.progress.advance)
    if not found.ok:
        cause = found.problems[0] if found.problems else f"see key {(found.missing + found.damaged)[0]}."
        raise StagingDamaged(f"The new {store.name} did not verify, so nothing was published: {cause}")
    return store.with_entry(fingerprint=fingerprint_store(run.workers, store.target, records))
