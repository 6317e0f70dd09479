"""A report in a few lines, for the terminal and for a run's page. The user's text in them is not escaped."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping
from datetime import timedelta

from rich.filesize import decimal

from packline.core.findings import EXPOSURE_FINDINGS
from packline.core.messages import format_count
from packline.core.own_files import PAGE, REPORT, find_own_file
from packline.core.progress import WARNING
from packline.report.audit import summarize_audit
from packline.report.changes import describe_changes
from packline.report.differences import summarize_diff
from packline.report.model import Report, read_total
from packline.report.reading import READ_AS, describe_reading
from packline.report.unavailable import describe_unavailable

_MOST_LINES = 10


def summarize(
    report: Report, said: Collection[str] = (), shorten: Callable[[str], str] = str
) -> Iterator[str]:
    """`said` has the lines that were shown during the run, and `shorten` is applied to paths."""
    if "moved" in report:
        yield from summarize_diff(report)
        return
    if "outliers" in report:
        yield from summarize_audit(report, shorten)
        return
    if "reading" in report and not any(line.startswith(READ_AS) for line in said):
        yield describe_reading(report["reading"])
    if "kind" in report:
        strays = f", and ignored {format_count(report['ignored'], 'other file')}" if report["ignored"] else ""
        source = f"{shorten(report['source'])} ({report['kind']})"
        yield f"Found {format_count(report['found'], 'item')} in {source}{strays}."
    if (resize := report.get("resize")) and resize["size"]:
        yield f"Resize: {resize['mode']} to {', '.join(map(str, resize['size']))} px."
    if "processed" in report:
        counts = {**report, "rejected": report["rejected_total"]}
        rare = [
            f"{counts[name]:,} {name}"
            for name in ("rejected", "dropped", "excluded", "enlarged", "padded", "blended")
            if counts[name]
        ]
        usual = [f"{counts[name]:,} {name}" for name in ("processed", "reused")]
        yield f"{', '.join(usual + rare)} in {report['seconds']:.1f} s."
        for reject in report["rejected"][:_MOST_LINES]:
            yield f"  rejected {reject['source']}: {reject['reason']}, {reject['detail'].partition(chr(10))[0]}"
        if report["rejected_total"] > _MOST_LINES:
            yield f"  and more: see {shorten(report.get('rejected_file') or find_own_file(report['output'], REPORT))}"
        if "objects" in report:
            yield f"The records have {format_count(report['objects'], 'object')}."
        if dropped := report.get("objects_dropped"):
            yield f"Left out {format_count(dropped, 'object')}: cropped away, outside the picture, or of no size."
        if report.get("excluded_by"):
            yield f"Excluded {_by_reason(report['excluded_by'])}."
        yield from filter(None, [describe_unavailable(report), describe_changes(report)])
        if (restored := report.get("restored")) and restored["total"] and report["ok"]:
            yield f"Restored {format_count(restored['total'], 'key')}, such as {', '.join(restored['examples'][:3])}."
        if groups := read_total(report, "duplicates"):
            yield f"Found {format_count(groups, 'group')} of duplicates."
        yield from _finding_lines(report.get("findings", {}))
    if report.get("splits"):
        yield f"{shorten(report['output'])} ({report['format']})"
        for title, split in report["splits"].items():
            yield from _split_lines(title, split)
        if report.get("fingerprint"):
            yield f"  fingerprint: {report['fingerprint']}"
    warnings = [WARNING + warning for warning in report.get("warnings", [])]
    yield from (warning for warning in warnings if warning not in said)
    if earlier := sum(warning in said for warning in warnings):
        yield f"{WARNING}See the {format_count(earlier, 'warning')} above on how the source was read."
    yield from (f"Problem: {problem}" for problem in report.get("problems", [])[3 : 3 + _MOST_LINES])
    if "processed" in report:
        yield f"See your data in {shorten(find_own_file(report['output'], PAGE))}"
        if report["ok"]:
            yield f"Look through all of it with: packline view {shlex.quote(shorten(report['output']))}"
    if not report["ok"]:
        yield f"Error: {report['error']}"
    elif "processed" in report:
        title = next(iter(report["splits"]))
        yield f"Verified. Read it with: data = packline.open({shorten(report['output'])!r}, split={title!r})"
    elif estimate := report.get("estimate"):
        if estimate["excluded"]:
            yield f"It would exclude about {_by_reason(estimate['excluded_by'])}."
        rejects = f", with about {format_count(estimate['rejects'], 'reject')}" if estimate["rejects"] else ""
        yield (
            f"Going by {format_count(estimate['sampled'], 'item')}, a first pack would take about "
            f"{timedelta(seconds=estimate['seconds'])} and {decimal(estimate['bytes'])}{rejects}. Nothing was written."
        )
    elif "seconds" in report:
        yield "Nothing is missing or damaged."


def _finding_lines(findings: Report) -> Iterator[str]:
    for name in EXPOSURE_FINDINGS:
        if total := findings.get(name, {}).get("total"):
            kind = f"{name.replace('_', '-')} picture"
            yield f"Found {format_count(total, kind)}, such as {findings[name]['examples'][0]}."


def _by_reason(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} by {reason}" for reason, count in counts.items())


def _split_lines(title: str, split: Report) -> Iterator[str]:
    line = f"  {title}: {format_count(split['records'], 'record')}"
    if split.get("sizes"):
        line += f" at {', '.join(map(str, split['sizes']))} px"
    yield line + (f", with {', '.join(split['fields'])}" if "fields" in split else "")
    if "mean" in split:
        yield f"    mean {split['mean']}, std {split['std']}, of {format_count(split['sampled'], 'record')}"
    for kind in ("missing", "damaged"):
        if keys := split.get(kind):
            shown = keys[: 2 * _MOST_LINES]
            rest = read_total(split, kind) - len(shown)
            more = f", and {rest:,} more: see {split.get(f'{kind}_file', '--json')}" if rest else ""
            yield f"    {kind}: {', '.join(shown)}{more}"
