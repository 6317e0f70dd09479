"""The end of a run: verify, publish, scan and report."""

import dataclasses
import json
import time
from collections.abc import Iterator
from typing import Any

from packline.checking.outputs import check_found
from packline.checking.stores import Depth, Findings, check_store, has_whole_index
from packline.errors import DataError
from packline.output.index import ENLARGED, PADDED, Index
from packline.output.locating import Found, Located, usual_order
from packline.packing import guards
from packline.packing.job import Job
from packline.packing.serializing import seal
from packline.packing.stage import Stage, StageBroken, sweep
from packline.recipe.content import for_manifest
from packline.report import REPORT, Report, capped, failure, total_of, verdict
from packline.wording import counted

_REJECTED_FILE = "report.rejected.jsonl"


def verify_stage(job: Job, stage: Stage, records: int) -> None:
    job.destination.gather_shards(stage.note.entry.token)
    job.writer.run(seal, stage, records)
    stage.update(records=records)
    found = check_store(job.workers, stage.located, Depth.SAMPLE, job.watcher.advance)
    if not found.ok:
        cause = found.problems[0] if found.problems else f"see key {(found.missing + found.damaged)[0]}."
        raise StageBroken(f"The new {stage.name} did not verify, so nothing was published: {cause}")


def publish_stages(job: Job) -> None:
    stores = job.published()
    entries = {name: store.entry for name, store in stores.items() if store.entry and name in job.names}
    staged = {stage.name: stage.note.entry for stage in job.stages}
    if job.recipe and not any(entry.records for entry in (entries | staged).values()):
        raise stopped(job, "Every item was rejected, so nothing was published.")
    if not job.overwrite:
        for name in staged.keys() & stores.keys():
            guards.check_loss(stores[name], staged[name].records)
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

    def check(store: Located) -> Findings:
        assert store.entry
        if store.name in job.scanned or job.destination.is_untouched(store):
            return Findings(records=store.entry.records)
        return check_store(job.workers, job.destination.fetched(store), depth)

    job.watcher.begin("scan")
    checked = check_found(Found(stores), check)
    report = _report(job, stores, checked)
    split = job.recipe.split if job.recipe else None
    if split and report["rejected_total"] and (split.limit or split.train or isinstance(split.valid, int)):
        report["warnings"].append("Counts and limits choose before decoding, so a reject is not made up for.")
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
    report = _report(job, stores, {"splits": {}, "problems": [reason], "warnings": []})
    if report["rejected"]:
        first = report["rejected"][0]
        report["error"] += f" The first reject is {first['source']} ({first['reason']})."
    _save(job, report)
    return failure(report)


def _rejects(indexes: list[Index]) -> Iterator[dict[str, Any]]:
    for index in indexes:
        for row in index.rejects():
            yield {
                "source": str(json.loads(row.id)),
                "reason": row.reason,
                "detail": json.loads(row.detail or '""'),
            }


def _report(job: Job, stores: list[Located], checked: Report) -> Report:
    indexes = {store.name: Index(store.index) for store in stores if store.index and has_whole_index(store)}
    sql = f"SELECT count(position), total(flags & {ENLARGED} > 0), total(flags & {PADDED} > 0) FROM records"
    counts = {name: next(index.query(sql)) for name, index in indexes.items()}
    records, enlarged, padded = (int(sum(row[column] for row in counts.values())) for column in range(3))
    processed = sum(min(job.decoded[name], row[0]) for name, row in counts.items())
    (job.output.home / _REJECTED_FILE).unlink(missing_ok=True)
    rejected = capped("rejected", _rejects(list(indexes.values())), job.output.home / _REJECTED_FILE)
    if job.destination.is_remote and "rejected_file" in rejected:
        job.destination.write_file(_REJECTED_FILE, (job.output.home / _REJECTED_FILE).read_bytes())
        rejected["rejected_file"] = job.destination.reworded(rejected["rejected_file"])
    rejected["rejected_total"] = total_of(rejected, "rejected")
    report = {
        "ok": True,
        "output": job.destination.name,
        "format": stores[0].format if stores else None,
        **({"source": job.recipe.source.path, "kind": job.recipe.source.kind} if job.recipe else {}),
        "found": job.found or records + rejected["rejected_total"],
        "ignored": job.ignored,
        "processed": processed,
        "reused": records - processed,
        "dropped": 0,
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
    job.destination.write_file(REPORT, json.dumps(report, indent=2).encode() + b"\n")
