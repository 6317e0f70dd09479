"""What the terminal shows, all on standard error: how the source was read, a progress bar, then a short summary."""

import os
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from packline.core.messages import escape_unprintable, format_count
from packline.core.own_files import PAGE, find_own_file
from packline.core.progress import WARNING, ProgressListener, report_progress_to
from packline.report.changes import describe_changes
from packline.report.model import Report, read_total
from packline.report.reading import describe_reading

if TYPE_CHECKING:
    from rich.progress import Progress

_MOST_LINES = 10


def say(line: str) -> None:
    print(escape_unprintable(line), file=sys.stderr)


class _Terminal(ProgressListener):
    def __init__(self, said: set[str]) -> None:
        self.bar: Progress | None = None
        self._said = said

    def note(self, sentence: str) -> None:
        self._said.add(sentence)
        say(sentence)

    def begin(self, stage: str, total: int | None = None) -> None:
        if not sys.stderr.isatty():
            return
        if self.bar is None:
            self.bar = _new_bar()
            self.bar.add_task(stage, rate="")
            self.bar.start()
        self.bar.remove_task(self.bar.task_ids[0])
        self.bar.add_task(stage, total=total, rate="")

    def advance(self, items: int) -> None:
        if self.bar:
            task = self.bar.tasks[0]
            rate = (task.completed + items) / max(task.elapsed or 0, 1e-3)
            done, left = task.completed + items, ""
            if task.total and rate:
                minutes, seconds = divmod(round((task.total - done) / rate), 60)
                left = f"/{task.total:,.0f}, {rate:,.0f} a second, {minutes}:{seconds:02} left"
            self.bar.update(task.id, advance=items, refresh=True, rate=f"{done:,.0f}{left}")


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    return Progress(
        TextColumn("{task.description:<14}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[rate]}"),
        console=Console(stderr=True),
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
    )


@contextmanager
def progress_bar(said: set[str]) -> Iterator[None]:
    """Notes are shown at once, and added to `said`."""
    watcher = _Terminal(said)
    try:
        with report_progress_to(watcher):
            yield
    finally:
        if watcher.bar:
            watcher.bar.stop()


def show(report: Report, said: Collection[str] = ()) -> None:
    for line in _lines(report, said):
        say(line)


def _short(path: str) -> str:
    relative = os.path.relpath(path) if os.path.isabs(path) else path
    return path if relative.startswith("..") else relative


def _duration(seconds: int) -> str:
    return (
        f"{seconds} s"
        if seconds < 120
        else f"{seconds / 60:.0f} min"
        if seconds < 7200
        else f"{seconds / 3600:,.1f} h"
    )


def _size(size: int) -> str:
    unit, scale = next(
        (pair for pair in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)) if size >= pair[1]), ("kB", 1e3)
    )
    return f"{size / scale:,.1f} {unit}"


def _lines(report: Report, said: Collection[str]) -> Iterator[str]:
    if "reading" in report and (sentence := describe_reading(report["reading"])) not in said:
        yield sentence
    if "kind" in report:
        strays = f", and ignored {format_count(report['ignored'], 'other file')}" if report["ignored"] else ""
        yield f"Found {format_count(report['found'], 'item')} in {_short(report['source'])} ({report['kind']}){strays}."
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
            yield f"  and more: see {report.get('rejected_file', 'report.json')}"
        if report.get("excluded_by"):
            yield f"Excluded {_by_reason(report['excluded_by'])}."
        yield from filter(None, [describe_changes(report)])
        if (restored := report.get("restored")) and restored["total"] and report["ok"]:
            yield f"Restored {format_count(restored['total'], 'key')}, such as {', '.join(restored['examples'][:3])}."
        if groups := read_total(report, "duplicates"):
            yield f"Found {format_count(groups, 'group')} of duplicates."
    if report.get("splits"):
        yield f"{_short(report['output'])} ({report['format']})"
        for title, split in report["splits"].items():
            yield from _split_lines(title, split)
    warnings = [WARNING + warning for warning in report.get("warnings", [])]
    yield from (warning for warning in warnings if warning not in said)
    if earlier := sum(warning in said for warning in warnings):
        yield f"{WARNING}See the {format_count(earlier, 'warning')} above on how the source was read."
    yield from (f"Problem: {problem}" for problem in report.get("problems", [])[3 : 3 + _MOST_LINES])
    if not report["ok"]:
        yield f"Error: {report['error']}"
    elif "processed" in report:
        title = next(iter(report["splits"]))
        yield f"See your data in {_short(find_own_file(report['output'], PAGE))}"
        yield f"Verified. Read it with: data = packline.open({_short(report['output'])!r}, split={title!r})"
    elif estimate := report.get("estimate"):
        if estimate["excluded"]:
            yield f"It would exclude about {_by_reason(estimate['excluded_by'])}."
        rejects = f", with about {format_count(estimate['rejects'], 'reject')}" if estimate["rejects"] else ""
        yield (
            f"Going by {format_count(estimate['sampled'], 'item')}, a first pack would take about "
            f"{_duration(estimate['seconds'])} and {_size(estimate['bytes'])}{rejects}. Nothing was written."
        )
    elif "seconds" in report:
        yield "Nothing is missing or damaged."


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
