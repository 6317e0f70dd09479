"""The publish stage: give the verified stores their final names."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from packline.core.errors import DataError
from packline.dataset.contents.fingerprint import fingerprint_store
from packline.dataset.index import EXCLUDED, UNAVAILABLE
from packline.dataset.shared_files import write_shared_files
from packline.pipeline.download.journal import remove_journal
from packline.pipeline.run import Run
from packline.pipeline.scan.run_page import PageWriter
from packline.pipeline.scan.run_report import report_stop
from packline.pipeline.split import guards
from packline.pipeline.stage_results import BuildResult, PublishResult
from packline.pipeline.staging import PlannedStore, remove_stale_staging
from packline.report.changes import list_changes


def publish_stores(run: Run, built: BuildResult) -> PublishResult:
    run.progress.begin("publish")
    plan, stores = built.plan, run.published()
    staged = {name: store.entry for name, store in built.stores.items()}
    entries = {name: store.entry for name, store in stores.items() if name in plan.names} | staged
    indexes = {name: store.target.open_index() for name, store in built.stores.items()}
    excluded = {name: index.count_left_out(EXCLUDED) for name, index in indexes.items()}
    if plan.summary.get("found") and not any(entry.records for entry in entries.values()):
        how = "excluded or rejected" if any(excluded.values()) else "rejected"
        if any(index.count_left_out(UNAVAILABLE) for index in indexes.values()):
            how = f"unavailable or {how}"
            remove_journal(run.output)
        raise report_stop(run, built, f"Every item was {how}, so nothing was published.")
    if not plan.overwrite:
        for name in staged.keys() & stores.keys():
            copies = built.stores[name].recipe.copies_in(staged[name].split)
            guards.check_loss(stores[name], staged[name].records + excluded[name] * copies)
    if run.destination.is_remote:  # once published, the stores are no longer on this machine
        for store in built.stores.values():
            PageWriter(run, built).summary_of(store.target)
    changes = list_changes(stores, indexes) if stores and "source" in plan.summary else None
    before = run.output.manifest().stores
    warnings = run.destination.publish(staged) if staged else []
    for name in plan.retired:
        warnings += run.destination.retire(stores[name])
    _describe_current(run, [one for one in plan.planned if one.name not in staged])
    warnings += write_shared_files(run.destination, before)
    remove_stale_staging(run.output, set(plan.names))
    remove_journal(run.output)
    run.destination.remove_unused()
    return PublishResult(built, warnings, changes)


def _describe_current(run: Run, current: Iterable[PlannedStore]) -> None:
    """A source that moved, say, changes no record, but a repair has to know. An earlier version left no fingerprint."""
    manifest = run.output.manifest()
    before = dict(manifest.stores)
    for store in current:
        now = {
            key: getattr(store.entry, key) for key in ("recipe", "schema", "classes", "skeletons", "listing")
        }
        manifest.stores[store.name] = replace(before[store.name], **now)
    for name, old in run.published().items():
        if not old.entry.fingerprint and old.has_whole_index():
            with suppress(DataError):  # the scan reports damage
                fingerprint = fingerprint_store(run.workers, run.destination.fetch(old), old.entry.records)
                manifest.stores[name] = replace(manifest.stores[name], fingerprint=fingerprint)
    if manifest.stores != before:
        run.destination.write_manifest(manifest)
