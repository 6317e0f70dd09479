"""Run one command, and turn its outcome into output and an exit status."""

import json
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from cyclopts import CycloptsError

from packline.cli.commands import app
from packline.cli.display import progress_bar, say, show
from packline.core.errors import DataError, PacklineError, UsageError
from packline.core.os_errors import translate_os_errors
from packline.report.model import Report

INTERRUPTED = 130


def run(arguments: list[str]) -> int:
    report: Report | None
    said: set[str] = set()
    try:
        with _interruptible(), progress_bar(said), translate_os_errors():
            report = _call(arguments)
        status = 0 if report is None or report["ok"] else DataError.exit_status
    except PacklineError as error:
        report = getattr(error, "report", None) or {"ok": False, "error": str(error)}
        status = error.exit_status
    except KeyboardInterrupt:
        say("Interrupted. Finished work is kept: run the same command again to go on.")
        report, status = {"ok": False, "error": "Interrupted."}, INTERRUPTED
    if report is not None:
        if status != INTERRUPTED:
            show(report, said)
        if "--json" in arguments:
            print(json.dumps(report, indent=2))
    return status


def _call(arguments: list[str]) -> Report | None:
    try:
        command, bound, _ = app.parse_args(arguments, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        raise UsageError(f"{' '.join(str(error).split())} See --help.") from None
    report: Report | None = command(*bound.args, **bound.kwargs)
    return report


@contextmanager
def _interruptible() -> Iterator[None]:
    """Whatever a library makes of Ctrl-C or SIGTERM on its way out, it ends as an interrupt."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    interrupted = False

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    # A shell's background job ignores SIGINT, and should go on doing so.
    stops = [stop for stop in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(stop) != signal.SIG_IGN]
    before = {stop: signal.signal(stop, interrupt) for stop in stops}
    try:
        yield
    except Exception:
        if interrupted:
            raise KeyboardInterrupt from None
        raise
    finally:
        for stop, handler in before.items():
            signal.signal(stop, handler)
