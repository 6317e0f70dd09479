"""The end of a run: verify, publish, scan and report."""

import dataclasses
import json
import time
from collections.abc import Iterator
from typing import Any

from packline.core.errors import DataError
from packline.core.wording import counted
from packline.dataset.checks import CheckResult, Depth, check_store, has_whole_index
from packline.dataset.digests import for_manifest
from packline.dataset.duplicates.groups import Duplicates
from packline.dataset.index import ENLARGED, PADDED, Index, count_reasons, listed_rejects
from packline.dataset.stores import FoundStores, StoreRef, usual_order
from packline.pipeline import guards
from packline.pipeline.check import check_found
from packline.pipeline.deduplicate import find_duplicates
from packline.pipeline.run import Job
from packline.pipeline.run_page import summary_of, write_page
from packline.pipeline.serialize import seal
from packline.pipeline.staging import StagedStore, StagingBroken, sweep
from packline.report.model import REPORT, Report, capped, failure, total_of, verdict


def verify_stage(job: Job, stage: StagedStore, records: int) -> None:
    job.destination.gather_shards(stage.note.entry.token)
    job.writer.run(seal, stage.located, stage.listing, stage.items, records)
    stage.update(records=records)
    found = check_store(job.workers, stage.located, Depth.SAMPLE, job.watcher.advance)
    if not found.ok:
        cause = found.problems[0] if found.problems else f"see key {(found.missing + found.damaged)[0]}."
        raise StagingBroken(f"The new {stage.name} did not verify, so nothing was published: {cause}")


def publish_stages(job: Job) -> None:
    stores = job.published()
    entries = {name: store.entry for name, store in stores.items() if store.entry and name in job.names}
    staged = {stage.name: stage.note.entry for stage in job.stages}
    if job.recipe and not any(entry.records for entry in (entries | staged).values()):
        raise stopped(job, "Every item was rejected, so nothing was published.")
    if not job.overwrite:
        for name in staged.keys() & stores.keys():
            guards.check_loss(stores[name], staged[name].records)
    if job.destination.is_remote:  # once published, the stores are no longer on this machine
        for stage in job.stages:
            summary_of(job, stage.located)
    if staged:
        job.warnings += job.destination.publish(staged)
    manifest = job.output.manifest()
    # A source that moved, say, changes no record, but a repair has to know.
    if job.recipe and any(manifest.stores[name].recipe != for_manifest(job.recipe) for name in job.names):
        for name in job.names:
            manifest.stores[name] = dataclasses.replace(
                manifest.stores[name], recipe=for_manifest(job.recipe)
            )
        job.destination.write_manifest(manifest)
    sweep(job.output, set(job.names))
    job.destination.tidy()


def scan_published(job: Job) -> Report:
    """Write the report, and return it if all is whole."""
    stores = sorted((store for name, store in job.published().items() if name in job.names), key=usual_order)
    # A store that could not be repaired has damage that a scan would not show.
    depth = Depth.VERIFY if job.problems else Depth.SCAN

    def check(store: StoreRef) -> CheckResult:
        assert store.entry
        if store.name in job.scanned or job.destination.is_untouched(store):
            return CheckResult(records=store.entry.records)
        return check_store(job.workers, job.destination.fetched(store), depth)

    job.begin("scan")
    checked = check_found(FoundStores(stores), check)
    indexes = _whole_indexes(stores)
    report = _report(job, stores, indexes, checked)
    split = job.recipe.split if job.recipe else None
    if (
        split
        and report["rejected_total"]
        and (split.limit or split.train or int in (type(split.valid), type(split.test)))
    ):
        report["warnings"].append("Counts and limits choose before decoding, so a reject is not made up for.")
    job.begin("report")
    # Also the stores that this run leaves alone, since a leak between splits needs both.
    found = find_duplicates(job, [*stores, *(one for one in job.published().values() if one not in stores)])
    _add_duplicates(job, report, found)
    write_page(job, report, stores, found, count_reasons(indexes.values()))
    _save(job, report)
    if not report["ok"]:
        raise failure(report)
    return report


def too_many_rejects(job: Job) -> DataError:
    count = job.standing_rejects + job.rejected.total()
    if job.recipe is None:
        advice = "so the store cannot be remade as it was"
    elif job.recipe.output.index == "filename":
        advice = "and output.index: filename allows none: mend them, and run again"
    else:
        advice = (
            f"and max_rejects allows {job.rejects_allowed:,}: mend or delete them, or raise --max-rejects"
        )
    return stopped(
        job, f"Rejected {counted(count, 'item')}, {advice}. Nothing was published; finished work is kept."
    )


def stopped(job: Job, reason: str) -> DataError:
    """The error for a run that publishes nothing, with its report so far."""
    staged = {stage.name: stage.located for stage in job.stages}
    stores = [store for name, store in (job.published() | staged).items() if name in job.names]
    indexes = _whole_indexes(stores)
    report = _report(job, stores, indexes, {"splits": {}, "problems": [reason], "warnings": []})
    if report["rejected"]:
        first = report["rejected"][0]
        report["error"] += f" The first reject is {first['source']} ({first['reason']})."
    write_page(job, report, [], None, count_reasons(indexes.values()))
    _save(job, report)
    return failure(report)


def _whole_indexes(stores: list[StoreRef]) -> dict[str, Index]:
    return {store.name: store.open_index() for store in stores if has_whole_index(store)}


def _counts(index: Index) -> tuple[int, ...]:
    """The items that became records, and how many of them were enlarged and padded."""
    sql = f"""SELECT count(*), total(flags & {ENLARGED} > 0), total(flags & {PADDED} > 0) FROM records
        WHERE +position NOT NULL AND copy = 0"""
    return tuple(map(int, next(index.query(sql))))


def _listed(job: Job, name: str, entries: Iterator[Any]) -> Report:
    file = job.output.home / f"report.{name}.jsonl"
    file.unlink(missing_ok=True)
    listed = capped(name, entries, file)
    if job.destination.is_remote and f"{name}_file" in listed:
        job.destination.write_file(file.name, file.read_bytes())
        listed[f"{name}_file"] = job.destination.reworded(str(file))
    return listed


def _add_duplicates(job: Job, report: Report, found: Duplicates) -> None:
    report |= _listed(job, "duplicates", (group.for_report() for group in found.groups()))
    if leaks := found.leaks():
        first = report["duplicates"][0]
        pair = list(dict(zip(first["splits"], first["sources"], strict=True)).items())[:2]
        example = " and ".join(f"{source} in {split}" for split, source in pair)
        report["warnings"].append(
            f"Splits leak: they share {counted(leaks, 'picture')}, such as {example}. "
            "See report.html, or set split.duplicates to drop."
        )


def _report(job: Job, stores: list[StoreRef], indexes: dict[str, Index], checked: Report) -> Report:
    counts = {name: _counts(index) for name, index in indexes.items()}
    packed, enlarged, padded = (sum(row[column] for row in counts.values()) for column in range(3))
    processed = sum(min(job.decoded[name], row[0]) for name, row in counts.items())
    dropped = sum(index.count_dropped() for index in indexes.values())
    rejected = _listed(job, "rejected", listed_rejects(indexes.values()))
    rejected["rejected_total"] = total_of(rejected, "rejected")
    report = {
        "ok": True,
        "output": job.destination.name,
        "format": stores[0].format if stores else None,
        **({"source": job.recipe.source.path, "kind": job.recipe.source.kind} if job.recipe else {}),
        "found": job.found or packed + dropped + rejected["rejected_total"],
        "ignored": job.ignored,
        "processed": processed,
        "reused": packed - processed,
        "dropped": dropped,
        "enlarged": enlarged,
        "padded": padded,
        "splits": checked["splits"],
        **rejected,
        "problems": list(map(job.destination.reworded, job.problems + checked["problems"])),
        "warnings": list(map(job.destination.reworded, job.warnings + checked["warnings"])),
        "seconds": round(time.monotonic() - job.started, 2),
    }
    return verdict(report)


def _save(job: Job, report: Report) -> None:
    report["seconds"] = round(time.monotonic() - job.started, 2)
    job.destination.write_file(REPORT, json.dumps(report, indent=2).encode() + b"\n")
