"""Turn a report and the summaries of its stores into HTML. It has no script, and asks for nothing outside itself."""

import functools
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from packline.core.findings import EXPOSURE_FINDINGS
from packline.core.messages import format_count, shorten_text
from packline.report import state
from packline.report.changes import describe_changes
from packline.report.filters import THRESHOLDS
from packline.report.model import Report, read_total
from packline.report.reading import describe_reading
from packline.report.unavailable import describe_unavailable

Summary = dict[str, Any]

_MOST_CLASSES, _RAREST_CLASSES = 24, 6
_MOST_REJECTS_A_REASON = 20
_MOST_FILTERS, _MOST_FINDINGS, _LONGEST_KEY = 6, 4, 300


@functools.cache
def load_templates(*packages: str) -> jinja2.Environment:
    """Those of these packages, and the report's own, whose `pictures.html` and `style.css` any page may use."""
    loader = jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (*packages, "packline.report")])
    environment = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {
        "number": "{:,}".format,
        "counted": format_count,
        "short": shorten_text,
        "total": read_total,
    }
    return environment


def _bars(counts: Mapping[str, Mapping[str, float]], names: Iterable[str]) -> list[dict[str, Any]]:
    """A bar for each name, with a part for each split."""
    rows = {name: [own.get(name, 0) for own in counts.values()] for name in names}
    longest = max(map(sum, rows.values()), default=0)
    return [
        {"name": name, "total": sum(parts), "parts": [round(100 * part / longest, 2) for part in parts]}
        for name, parts in rows.items()
        if longest
    ]


def _charts(summaries: Mapping[str, Summary]) -> dict[str, Any]:
    def of(kind: str) -> dict[str, dict[str, int]]:
        return {title: summary.get(kind, {}) for title, summary in summaries.items()}

    classes: Counter[str] = sum(map(Counter, of("classes").values()), Counter())
    by_count = [name for name, _ in classes.most_common()]
    if len(by_count) > _MOST_CLASSES:
        by_count[_MOST_CLASSES - _RAREST_CLASSES : -_RAREST_CLASSES] = []
    first = next(iter(summaries.values()), {"sizes": (), "shapes": ()})
    return {
        "sizes": _bars(of("sizes"), first["sizes"]),
        "shapes": _bars(of("shapes"), first["shapes"]),
        "classes": _bars(of("classes"), by_count),
        "class_count": len(classes),
        "objects": _bars(of("objects"), first.get("objects", ())),
        "lacking": list_lacking_classes(summaries),
        "sampled": any(summary["sampled"] for summary in summaries.values()),
    }


def list_lacking_classes(summaries: Mapping[str, Summary]) -> dict[str, list[str]]:
    """By split, the commonest first. A split with no labels at all, such as a test set, lacks none in particular."""
    classes = sum((Counter(one["classes"]) for one in summaries.values()), Counter[str]())
    return {
        title: lacks
        for title, summary in summaries.items()
        if summary["classes"] and not summary["sampled"]
        if (lacks := [name for name, _ in classes.most_common() if name not in summary["classes"]])
    }


def _join_keys(thumbnails: Iterable[Summary]) -> dict[str, str]:
    key = {name: colour for one in thumbnails for name, colour in one.get("key", {}).items()}
    return dict(
        sorted(key.items(), key=lambda pair: pair[0].rjust(9) if pair[0].isdecimal() else pair[0])[
            :_LONGEST_KEY
        ]
    )


def _filters(summaries: Mapping[str, Summary]) -> dict[str, Summary]:
    """The counts of all splits, with the pictures of the one that has most to show."""
    filters = {}
    for by in [*{by: None for summary in summaries.values() for by in summary["filtered"]}][:_MOST_FILTERS]:
        each = [summary["filtered"][by] for summary in summaries.values() if by in summary["filtered"]]
        shown = max(each, key=lambda one: len(one["thumbnails"]))
        sides = {
            side: {name: sum(one["bins"].get(name, (0, 0))[at] for one in each) for name in shown["bins"]}
            for at, side in enumerate(("kept", "excluded"))
        }
        filled = [
            at for at, name in enumerate(shown["bins"]) if any(own[name] for own in sides.values())
        ] or [0]
        bars = _bars(sides, list(shown["bins"])[filled[0] : filled[-1] + 1])
        filters[by] = shown | {"bars": bars, "measure": THRESHOLDS.get(by)}
    return filters


def _rejects(report: Report, reasons: Mapping[str, int]) -> list[dict[str, Any]]:
    listed = report.get("rejected", [])
    return [
        {**bar, "first": [one for one in listed if one["reason"] == bar["name"]][:_MOST_REJECTS_A_REASON]}
        for bar in _bars({"": reasons}, sorted(reasons, key=reasons.__getitem__, reverse=True))
    ]


def render_page(
    report: Report,
    summaries: Mapping[str, Summary],
    duplicates: Summary | None,
    reasons: Mapping[str, int],
    seconds: Mapping[str, float],
    earlier: Markup | None = None,
) -> bytes:
    """`summaries` goes by the titles in the report, `reasons` counts the rejects, and `seconds` goes by stage.

    `earlier` is the state of stores that the run did not get to.
    """
    leaks = bool(duplicates and duplicates["leaks"])
    found = (
        state.format_complete(verified=bool(report.get("processed") or report.get("restored")), leaks=leaks)
        if report["ok"]
        else state.format_incomplete(report["error"])
    )
    template = load_templates().get_template("report.html")
    text = template.render(
        report=report,
        state=earlier or found,
        now=state.now(),
        reading="reading" in report and describe_reading(report["reading"]),
        name=Path(report["output"]).name,
        summaries=summaries,
        changes=describe_changes(report),
        unavailable=describe_unavailable(report),
        filtered=_filters(summaries),
        keys={title: _join_keys(summary["sheet"]) for title, summary in summaries.items()},
        findings={
            name: shown[:_MOST_FINDINGS]
            for name in EXPOSURE_FINDINGS
            if (shown := [one for summary in summaries.values() for one in summary["findings"][name]])
        },
        charts=_charts(summaries),
        duplicates=duplicates,
        rejects=_rejects(report, reasons),
        times=_bars({"": seconds}, seconds),
    )
    return text.encode("utf-8", "backslashreplace")
