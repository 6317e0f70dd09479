"""`diff`: what differs between two outputs, or since the pack before."""

import json
import os
import time
from collections import Counter
from contextlib import closing
from typing import Any

from packline.core.errors import DataError, UsageError
from packline.core.os_errors import translate_os_errors
from packline.core.progress import current_listener
from packline.dataset.contents.diff import Difference, Side, list_differences
from packline.dataset.contents.fingerprint import find_fingerprint, read_fingerprint
from packline.dataset.contents.rows import StoreRows, locate_indexes
from packline.dataset.manifest import Manifest
from packline.dataset.stores import FoundStores, PublishedStores, list_published, store_sort_key
from packline.report.differences import KINDS
from packline.report.model import Report
from packline.storage.paths import full_path
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Pool


@translate_os_errors()
def diff_outputs(old: str | os.PathLike[str] | None, new: str | os.PathLike[str], examples: int) -> Report:
    """With no `old`, that is the output as it was before the last pack that changed it."""
    started, paths = time.monotonic(), [path and full_path(os.fspath(path)) for path in (old, new)]
    current_listener().begin("diff")
    with closing(Pool(1)) as worker:
        report = worker.run(compare, paths[0], str(paths[1]), examples)
    return {**report, "seconds": round(time.monotonic() - started, 2)}


def compare(marker: CrashMarker, old_path: Any, new_path: str, most_examples: int) -> Report:
    marker.begin_reading(f"The store at {' or '.join(filter(None, (old_path, new_path)))}")
    after = locate_indexes(new_path)
    before = locate_indexes(old_path) if old_path else _find_previous(after, new_path)
    after.require_whole_indexes()
    if old_path:
        before.require_whole_indexes()
    elif not all(store.has_whole_index() for store in before.indexed()):
        raise DataError(f"The earlier index of {new_path} is lost or damaged: name two outputs to compare.")
    old, new = Side(_open(before), has_stores=bool(old_path)), Side(_open(after))
    changes: Report = {kind: {"total": 0, "examples": []} for kind in KINDS}
    moves: Counter[tuple[str, str]] = Counter()
    for difference in list_differences(old, new):
        for kind in difference.kinds:
            changes[kind]["total"] += 1
            if len(changes[kind]["examples"]) < most_examples:
                changes[kind]["examples"].append(_describe(kind, difference, old, new))
        if difference.old and difference.new and "moved" in difference.kinds:
            moves[difference.old.split, difference.new.split] += 1
    changes["moved"]["between"] = [
        {"old": one, "new": other, "total": n} for (one, other), n in moves.items()
    ]
    return {
        "ok": True,
        "output": new_path,
        "old": _summarize(old_path, old, find_fingerprint(before) if old_path else read_fingerprint(before)),
        "new": _summarize(new_path, new, find_fingerprint(after)),
        **changes,
        "classes": _count_classes(old, new),
    }


def _open(found: FoundStores) -> dict[str, StoreRows]:
    return {split: StoreRows(store) for split, store in found.by_split().items()}


def _find_previous(found: FoundStores, path: str) -> FoundStores:
    if not isinstance(found, PublishedStores) or not found.manifest.previous:
        raise UsageError(
            f"No pack has changed {path} since it was first written: name two outputs to compare."
        )
    stores = list_published(found.output, Manifest(found.manifest.previous)).values()
    # The path may name one store of the output.
    left_out = {entry.split for entry in found.manifest.stores.values()} - found.by_split().keys()
    return FoundStores(sorted((one for one in stores if one.split not in left_out), key=store_sort_key))


def _describe(kind: str, difference: Difference, old: Side, new: Side) -> dict[str, Any]:
    _, before, now = difference
    side, place = (new, now) if now else (old, before)
    assert place
    example = {"id": json.loads(side.read_row(place).id), "split": place.split}
    if not (before and now):
        return example
    if (old_id := json.loads(old.read_row(before).id)) != example["id"]:
        example["old_id"] = old_id
    if kind == "moved":
        example |= {"old": before.split, "new": now.split}
    if kind == "relabelled":
        labels = old.read_labels(before), new.read_labels(now)
        names = [name for name in labels[0] | labels[1] if labels[0].get(name) != labels[1].get(name)]
        example["old"], example["new"] = ({name: own.get(name) for name in names} for own in labels)
    return example


def _summarize(path: str | None, side: Side, fingerprint: str | None) -> Report:
    records = {split: rows.count for split, rows in side.splits.items()}
    return {"output": path, "fingerprint": fingerprint, "records": records}


def _count_classes(old: Side, new: Side) -> Report:
    """For each class, its count in each split on both sides."""
    names = sorted({name for side in (old, new) for counts in side.classes.values() for name in counts})
    return {
        name: {
            title: {split: counts[name] for split, counts in side.classes.items()}
            for title, side in (("old", old), ("new", new))
        }
        for name in names
    }
