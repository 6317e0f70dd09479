"""What the terminal shows, all on standard error: how the source was read, a progress bar, then a short summary."""

import os
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from packline.core.messages import escape_unprintable
from packline.core.progress import ProgressListener, report_progress_to
from packline.report.model import Report
from packline.report.summary import summarize

if TYPE_CHECKING:
    from rich.progress import Progress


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
    listener = _Terminal(said)
    try:
        with report_progress_to(listener):
            yield
    finally:
        if listener.bar:
            listener.bar.stop()


def show(report: Report, said: Collection[str] = ()) -> None:
    for line in summarize(report, said, _shorten_path):
        say(line)


def _shorten_path(path: str) -> str:
    relative = os.path.relpath(path) if os.path.isabs(path) else path
    return path if relative.startswith("..") else relative
