"""What a repack changed."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from packline.report.model import MOST_EXAMPLES, Report

if TYPE_CHECKING:
    from packline.dataset.index import Index
    from packline.dataset.stores import IndexedStore

_KINDS = ("added", "removed", "excluded", "replaced", "relabelled", "renamed")
_NAMED = 3


def _differences(before: IndexedStore | None, now: Index) -> Iterator[tuple[str, str]]:
    if before is None:
        yield from (("added", row.id) for row in now.rows() if row.position is not None and not row.copy)
    elif before.has_whole_index():
        yield from now.changes_since(before.open_index())


def list_changes(before: Mapping[str, IndexedStore], built: Mapping[str, Index]) -> Report:
    changes: Report = {kind: {"total": 0, "examples": []} for kind in _KINDS}
    for name, index in built.items():
        for kind, item_id in _differences(before.get(name), index):
            changes[kind]["total"] += 1
            if len(examples := changes[kind]["examples"]) < MOST_EXAMPLES:
                examples.append(json.loads(item_id))
    return changes


def describe_changes(report: Report) -> str | None:
    found = {kind: own for kind, own in report.get("changes", {}).items() if own["total"]}
    names = {kind: ", ".join(map(str, own["examples"][:_NAMED])) for kind, own in found.items()}
    parts = (
        f"{own['total']:,} {kind} ({names[kind]}{' and more' * (own['total'] > _NAMED)})"
        for kind, own in found.items()
    )
    return f"Changes: {', '.join(parts)}." if found else None
