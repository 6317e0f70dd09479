"""The records that have a finding, in the order in which to look at them."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from packline import audit
from packline.core.findings import EXPOSURE_FINDINGS, Finding
from packline.dataset.contents.fingerprint import read_fingerprint
from packline.dataset.contents.work_folder import make_work_folder
from packline.view.marks import MarkedIds
from packline.view.snapshot import Snapshot

Numbers = NDArray[np.int64]

FINDINGS = {
    "duplicates": "Duplicates",
    "leaks": "Leaks between splits",
    "label_conflicts": "Copies whose labels differ",
    "blank": "Blank",
    "dark": "Dark",
    "blown_out": "Blown out",
    "enlarged": "Enlarged",
    "copies": "Audit: likely copies",
    "labels": "Audit: likely wrong labels",
    "outliers": "Audit: outliers",
    "marked": "Marked",
}
_FLAGS = EXPOSURE_FINDINGS | {"enlarged": Finding.ENLARGED}
_COPY_COLUMNS = {"duplicates": None, "leaks": "leaks", "label_conflicts": "conflicts"}


class Found(NamedTuple):
    """A record may be there more than once, if it is in several pairs."""

    numbers: Numbers
    # Says why, given a place among the numbers.
    explain: Callable[[int], str] = lambda place: ""
    remark: str = ""


def find_records(snapshot: Snapshot, finding: str, marked: MarkedIds) -> Found:
    if finding in _FLAGS:
        return Found(np.flatnonzero(snapshot.records()["flags"].to_numpy() & int(_FLAGS[finding])))
    if finding in _COPY_COLUMNS:
        return _find_copies(snapshot, _COPY_COLUMNS[finding])
    if finding == "marked":
        return Found(_find_marked(snapshot, marked))
    return _find_audited(snapshot, finding)


def _find_copies(snapshot: Snapshot, column: str | None) -> Found:
    copies = snapshot.copies()
    copies = copies.filter(copies[column]) if column else copies
    places = pc.index_in(copies["split"], pa.array([split.name for split in snapshot.splits], pa.string()))
    starts = np.array([split.numbers.start for split in snapshot.splits], np.int64)
    groups = copies["group"].to_numpy()
    return Found(
        starts[places.to_numpy()] + copies["position"].to_numpy(), lambda place: f"group {groups[place]:,}"
    )


def _find_marked(snapshot: Snapshot, marked: MarkedIds) -> Numbers:
    numbers, ids = [np.zeros(0, np.int64)], snapshot.records()["id"]
    for split in snapshot.splits:
        own = pa.array(marked.list_ids(split.name), pa.string())
        is_marked = pc.is_in(ids[split.numbers.start : split.numbers.stop], own).to_numpy()
        numbers.append(split.numbers.start + np.flatnonzero(is_marked))
    return np.concatenate(numbers)


def _find_numbers(snapshot: Snapshot, wanted: Sequence[tuple[str, Any]]) -> list[int | None]:
    """Takes splits and ids, and gives None for a record that has gone since."""
    ids, numbers = pa.array([json.dumps(item_id) for _, item_id in wanted], pa.string()), {}
    for split in snapshot.splits:
        own = snapshot.records()["id"][split.numbers.start : split.numbers.stop]
        for position in np.flatnonzero(pc.is_in(own, ids).to_numpy())[::-1].tolist():
            numbers[split.name, own[position].as_py()] = split.numbers.start + position
    return [numbers.get((split, json.dumps(item_id))) for split, item_id in wanted]


def _find_audited(snapshot: Snapshot, kind: str) -> Found:
    report = None
    with suppress(FileNotFoundError, ValueError):
        report = json.loads((make_work_folder(snapshot.found, audit.FOLDER) / audit.RESULTS).read_bytes())
    if report is None:
        return Found(np.zeros(0, np.int64), remark="Run packline audit on this output first.")
    entries = report[kind]
    members = [
        list(zip(one["splits"], one["sources"], strict=True))
        if kind == "copies"
        else [(one["split"], one["source"])]
        for one in entries
    ]
    found, numbers, notes = iter(_find_numbers(snapshot, [one for own in members for one in own])), [], []
    for rank, (entry, own) in enumerate(zip(entries, members, strict=True), 1):
        if None not in (present := [next(found) for _ in own]):
            why = {"copies": f"pair {rank:,}", "labels": f"looks like {entry.get('suggested')}"}.get(
                kind, "outlier"
            )
            numbers += present
            notes += [f"{why}, score {entry['score']:.2f}"] * len(present)
    is_current = report["fingerprint"] == read_fingerprint(snapshot.found)
    remark = "" if is_current else "The audit is of an earlier pack: run packline audit again."
    return Found(np.array(numbers, np.int64), notes.__getitem__, remark)
