"""A run's `report.json`, also where it stops."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from packline.core.errors import DataError
from packline.core.findings import Finding
from packline.core.messages import format_count
from packline.core.own_files import REPORT
from packline.core.schema import Schema
from packline.dataset.contents.fingerprint import read_fingerprint
from packline.dataset.duplicates.groups import Duplicates
from packline.dataset.index import DROPPED, EXCLUDED, Index
from packline.dataset.stores import FoundStores, IndexedStore
from packline.pipeline.run import Run
from packline.pipeline.scan.run_page import PageWriter
from packline.pipeline.stage_results import BuildResult
from packline.report.duplicates import describe_conflicts, leak_warnings, list_conflicts, list_duplicates
from packline.report.findings import count_finding, finding_warnings, list_exposure_findings
from packline.report.model import Report, add_verdict, make_failure, read_total, truncate_list
from packline.report.rejects import list_rejects
from packline.report.unavailable import count_unavailable


def report_too_many_rejects(run: Run, built: BuildResult) -> DataError:
    count, advice = format_count(built.rejects, "item"), built.plan.reject_limit.advice
    return report_stop(
        run, built, f"Rejected {count}, {advice}. Nothing was published; finished work is kept."
    )


def report_stop(run: Run, built: BuildResult, reason: str, *, counts_unread: bool = True) -> DataError:
    """The error for a run that publishes nothing, with its report so far."""
    everything = run.published() | {name: store.target for name, store in built.stores.items()}
    stores = [store for name, store in everything.items() if name in built.plan.names]
    report = build_run_report(run, built, stores, {"splits": {}, "problems": [reason], "warnings": []})
    looked_at = sum(report[key] for key in ("processed", "reused", "dropped", "excluded", "rejected_total"))
    looked_at += report["unavailable"]["total"]
    if counts_unread and report["found"] > looked_at:
        report["unread"] = report["found"] - looked_at
        report["error"] += f" It stopped with {format_count(report['unread'], 'item')} never looked at."
    if report["rejected"]:
        first = report["rejected"][0]
        report["error"] += f" The first reject is {first['source']} ({first['reason']})."
    PageWriter(run, built).write_stopped(report, stores)
    save_report(run, report)
    return make_failure(report)


def _write_list(run: Run, name: str, list_in: Callable[[Path], Report]) -> Report:
    file = run.output.home / f"report.{name}.jsonl"
    file.unlink(missing_ok=True)
    listed = list_in(file)
    if run.destination.is_remote and f"{name}_file" in listed:
        run.destination.write_file(file.name, file.read_bytes())
        listed[f"{name}_file"] = run.destination.replace_local_path(str(file))
    return listed


def add_duplicates(run: Run, report: Report, found: Duplicates) -> None:
    report |= _write_list(run, "duplicates", partial(list_duplicates, found))
    report["findings"]["label_conflicts"] = list_conflicts(found)
    report["warnings"] += leak_warnings(found) + ([describe_conflicts(found)] if found.conflicts() else [])


def build_run_report(run: Run, built: BuildResult, stores: Sequence[IndexedStore], checked: Report) -> Report:
    plan = built.plan
    indexes = {store.name: store.open_index() for store in stores if store.has_whole_index()}
    flags = {name: index.count_flags() for name, index in indexes.items()}

    all_flags = sum(flags.values(), Counter[int]())

    packed = all_flags.total()
    processed = min(built.decoded.total(), packed)
    dropped, excluded = (
        sum(index.count_left_out(why) for index in indexes.values()) for why in (DROPPED, EXCLUDED)
    )
    rejected = _write_list(
        run, "rejected", partial(truncate_list, "rejected", list_rejects(indexes.values()))
    )
    rejected["rejected_total"] = rejects = read_total(rejected, "rejected")
    unavailable = count_unavailable(stores)
    warnings = [*plan.warnings, *finding_warnings(list(indexes.values()), all_flags), *checked["warnings"]]
    warnings += [
        f"The {store.split} split is empty: each of its items is excluded, dropped or rejected."
        for store in stores
        if checked["splits"]
        and not store.entry.records
        and store.name in indexes
        and indexes[store.name].count_rows()
    ]
    if rejects and checked["splits"] and plan.reject_limit.warning:
        warnings.append(plan.reject_limit.warning)
    report = {
        "ok": True,
        "output": run.destination.name,
        "format": stores[0].format if stores else None,
        "fingerprint": read_fingerprint(FoundStores(list(run.published().values()))),
        "found": packed + dropped + excluded + rejects + unavailable["total"],
        "ignored": 0,
        **plan.summary,
        "processed": processed,
        "reused": packed - processed,
        "dropped": dropped,
        "excluded": excluded,
        "excluded_by": dict(
            sum((one.count_excluded() for one in indexes.values() if excluded), Counter[str]())
        ),
        "unavailable": unavailable,
        "enlarged": count_finding(Finding.ENLARGED, all_flags),
        "padded": count_finding(Finding.PADDED, all_flags),
        "blended": count_finding(Finding.BLENDED, all_flags),
        **_count_objects(stores, indexes),
        "findings": list_exposure_findings(list(indexes.values()), all_flags),
        "splits": checked["splits"],
        **rejected,
        "problems": list(map(run.destination.replace_local_path, [*plan.problems, *checked["problems"]])),
        "warnings": list(map(run.destination.replace_local_path, warnings)),
        "seconds": run.progress.seconds(),
    }
    return add_verdict(report)


def _count_objects(stores: Sequence[IndexedStore], indexes: Mapping[str, Index]) -> Report:
    counts = [
        indexes[store.name].count_objects(boxes)
        for store in stores
        if (boxes := Schema(store.entry.schema).boxes) and store.name in indexes
    ]
    listed, kept = (sum(one[at] for one in counts) for at in (0, 1))
    return {"objects": kept, "objects_dropped": max(0, listed - kept)} if counts else {}


def save_report(run: Run, report: Report) -> None:
    report["seconds"] = run.progress.seconds()
    run.destination.write_file(REPORT, json.dumps(report, indent=2).encode() + b"\n")
