"""The report of `diff`, in lines for the terminal."""

import json
from collections.abc import Iterator
from typing import Any

from packline.core.messages import shorten_text
from packline.report.model import Report

KINDS = ("added", "removed", "replaced", "relabelled", "moved", "renamed")
_MOST_EXAMPLES, _MOST_CLASSES = 5, 20


def summarize_diff(report: Report) -> Iterator[str]:
    for title in ("old", "new"):
        side = report[title]
        records = ", ".join(f"{count:,} {split}" for split, count in side["records"].items())
        fingerprint = f", fingerprint {side['fingerprint']}" if side["fingerprint"] else ""
        name = side["output"] or "before the last pack that changed it"
        yield f"{title.capitalize()}: {name} ({records}{fingerprint})"
    if not any(report[kind]["total"] for kind in KINDS):
        yield "They hold the same records."
    for kind in (kind for kind in KINDS if report[kind]["total"]):
        moves = [
            f"{one['total']:,} from {one['old']} to {one['new']}" for one in report[kind].get("between", ())
        ]
        yield f"{report[kind]['total']:,} {kind}{': ' * bool(moves)}{', '.join(moves)}"
        yield from (f"  {_describe(one)}" for one in report[kind]["examples"][:_MOST_EXAMPLES])
    totals = {
        name: [sum(counts[title].values()) for title in ("old", "new")]
        for name, counts in report["classes"].items()
    }
    changed = sorted(
        (name for name in totals if len(set(totals[name])) > 1),
        key=lambda name: -abs(totals[name][1] - totals[name][0]),
    )
    if changed:
        yield "Classes" + (
            f", {_MOST_CLASSES} of the {len(changed):,} that changed" * (len(changed) > _MOST_CLASSES)
        )
    for name in changed[:_MOST_CLASSES]:
        old, new = totals[name]
        yield f"  {name}: {old:,} -> {new:,} ({new - old:+,})"


def _describe(example: dict[str, Any]) -> str:
    line = f"{example['id']} in {example['split']}" + (
        f", was {example['old_id']}" if "old_id" in example else ""
    )
    if not isinstance(example.get("old"), dict):
        return line + (f", from {example['old']}" if "old" in example else "")
    old, new = example["old"], example["new"]
    changes = (f"{name} {_format_value(old[name])} -> {_format_value(new[name])}" for name in list(old)[:3])
    return f"{line}: {'; '.join(changes)}"


def _format_value(value: Any) -> str:
    return shorten_text(json.dumps(value, ensure_ascii=False), 60)
