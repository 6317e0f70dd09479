"""What a run tells Prefect's UI: its name, a line a stage, its progress and its report."""

import contextvars
import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast
from uuid import UUID

from prefect import get_client, get_run_logger
from prefect.artifacts import create_markdown_artifact, create_progress_artifact, update_progress_artifact
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterFlowRunId
from prefect.context import FlowRunContext
from prefect.runtime import flow_run

from packline.core.errors import PacklineError
from packline.core.messages import format_count
from packline.core.progress import WARNING, ProgressListener, current_listener, report_progress_to
from packline.flows import artifact_text as text
from packline.flows.advice import reword_for_form
from packline.flows.pausing import is_paused, wait_while_paused
from packline.report.model import Report
from packline.report.summary import summarize
from packline.server.connection import on_private_server
from packline.server.settings import override_settings
from packline.server.timeout import reset_timeout

_UPDATE_SECONDS = 3
_MOST_WARNINGS = 10
# The stages that move the bar, and the percentage that each ends at: a pack's, a check's and an audit's.
_BAR_ENDS = {"resize": 95, "verify": 99, "embed": 95}


class RunReporter(ProgressListener):
    """Passes progress on to `outer`, which may be the terminal's bar."""

    def __init__(self, outer: ProgressListener) -> None:
        self._outer = outer
        self._log = get_run_logger()
        self._has_readers = not on_private_server()
        self._output: str | None = None
        self._form = _form_of_run()
        self._notes: list[str] = []
        self._warnings: dict[str, str] = {}  # as given, and as shown
        self._artifacts: dict[str, UUID] = {}
        self._stage, self._done, self._percent = "start", 0, 0.0
        self._total: int | None = None
        self._bar: UUID | None = None
        self._sent: tuple[float, str] | None = None
        self._is_paused = False
        self._ended = threading.Event()
        # The work never waits for the server to take a progress update.
        self._sender = threading.Thread(
            target=contextvars.copy_context().run, args=(self._send_until_ended,), daemon=True
        )

    def forget_earlier_tries(self) -> None:
        """A retry is the same run, and would show every artifact twice."""
        if flow_run.run_count > 1:
            ours = ArtifactFilter(flow_run_id=ArtifactFilterFlowRunId(any_=[flow_run.id]))
            with self._ignore_failure(), get_client(sync_client=True) as client:
                for artifact in client.read_artifacts(artifact_filter=ours):
                    client.delete_artifact(artifact.id)

    def set_output(self, output: str) -> None:
        if self._output is not None:
            return
        self._output = output
        self._log.info("Output: %s", text.sanitize_text(output))
        if self._has_readers:
            self._rename(output)
            self._sender.start()

    def wait(self) -> None:
        if self._stage != "waiting":
            self._stage, self._total = "waiting", None
            self._log.info("Waiting for another run on this output.")

    def begin(self, stage: str, total: int | None = None) -> None:
        self._follow_pause()
        self._outer.begin(stage, total)
        self._stage, self._done, self._total = stage, 0, total
        self._log.info(
            "Stage %s%s",
            text.sanitize_text(stage),
            "" if total is None else f": {format_count(total, 'item')}",
        )

    def advance(self, items: int) -> None:
        self._follow_pause()
        self._outer.advance(items)
        self._done += items
        if self._total and self._stage in _BAR_ENDS:
            self._percent = _BAR_ENDS[self._stage] * min(1, self._done / self._total)

    def _check_pause(self) -> None:
        if self._form is not None:
            with self._ignore_failure():
                self._is_paused = is_paused()

    def _follow_pause(self) -> None:
        if self._is_paused:
            self._log.info("Paused. Resume the run to go on.")
            with self._ignore_failure():
                wait_while_paused()
            self._is_paused = False

    def stop(self) -> None:
        """The run was cancelled or interrupted."""
        count = f" at {self._done:,} of {self._total:,}" if self._total else ""
        line = f"It was in the stage {self._stage}{count}. Finished work is kept, and the next run goes on from there."
        self._publish("summary", "How the run ended", text.stopped_summary([*self._notes, line]))

    def note(self, sentence: str) -> None:
        self._outer.note(sentence)
        if sentence.startswith(WARNING):
            self._warn(sentence.removeprefix(WARNING), {})
        else:
            self._notes.append(sentence)
            self._log.info("%s", text.sanitize_text(sentence))

    def _warn(self, warning: str, report: Report) -> None:
        """The report repeats the warnings that were given on the way."""
        if warning not in self._warnings:
            self._warnings[warning] = self._reword(warning, report)
            if len(self._warnings) <= _MOST_WARNINGS:
                self._log.warning("%s", text.sanitize_text(self._warnings[warning]))

    def _reword(self, message: str, report: Report) -> str:
        return message if self._form is None else reword_for_form(message, self._form, report)

    def list_faults(self, report: Report) -> None:
        self._publish("rejects", "The items that were left out", text.rejects(report))
        self._publish("missing-keys", "The keys that were missing or damaged", text.bad_keys(report))

    def fail(self, error: PacklineError) -> str:
        """Returns the run's message."""
        report = {"ok": False, "error": str(error), **(getattr(error, "report", None) or {})}
        problems = [self._reword(problem, report) for problem in report.get("problems", [])]
        message = self._reword(report["error"], report)
        self.finish(report | {"error": message, "problems": problems})
        return text.sanitize_text(message)

    def finish(self, report: Report) -> None:
        self._check_pause()
        self._follow_pause()
        self._ended.set()
        if report["ok"]:
            self._stage, self._total, self._percent = "done", None, 100
        for warning in report.get("warnings", []):
            self._warn(warning, report)
        lines = list(summarize(report | {"warnings": []}, self._notes))
        for line in lines if report["ok"] else lines[:-1]:
            self._log.info("%s", text.sanitize_text(line))
        if not report["ok"]:
            self._log.error("%s", text.sanitize_text(report["error"]))
        self.list_faults(report)
        warnings = [WARNING + warning for warning in self._warnings.values()][:_MOST_WARNINGS]
        self._publish("summary", "How the run ended", text.summary(report, [*self._notes, *warnings, *lines]))

    def end(self) -> None:
        self._ended.set()
        if self._sender.ident is not None:
            self._sender.join(_UPDATE_SECONDS)
            self._send_progress("" if self._percent == 100 else "Stopped at ")

    def _rename(self, output: str) -> None:
        """The name that the run was given stays in it: a person may have chosen it, or be looking for it."""
        lead = text.sanitize_text("/".join(output.split("/")[-2:]))[-80:]
        with self._ignore_failure():
            if not flow_run.name.startswith(f"{lead} ("):  # as it does on a retry
                with get_client(sync_client=True) as client:
                    client.set_flow_run_name(flow_run.id, f"{lead} ({flow_run.name})")

    def _send_until_ended(self) -> None:
        while not self._ended.wait(_UPDATE_SECONDS):
            reset_timeout()
            self._send_progress()
            self._check_pause()

    def _send_progress(self, lead: str = "") -> None:
        count = f": {self._done:,} of {self._total:,}" if self._total else ""
        now = percent, description = round(self._percent, 1), lead + text.code(self._stage) + count
        if now == self._sent:
            return
        with self._ignore_failure():
            if self._bar is None:
                self._bar = cast(UUID, create_progress_artifact(percent, self._key("progress"), description))
            else:
                update_progress_artifact(self._bar, percent, description)
            self._sent = now

    def _publish(self, kind: str, description: str, markdown: str | None) -> None:
        if markdown and self._has_readers:
            with self._ignore_failure():
                earlier = self._artifacts.get(kind)
                self._artifacts[kind] = cast(
                    UUID, create_markdown_artifact(markdown, self._key(kind), description)
                )
                if earlier:
                    with get_client(sync_client=True) as client:
                        client.delete_artifact(earlier)

    def _key(self, kind: str) -> str:
        return f"{kind}-{text.key_of(self._output)}" if self._output else kind

    @contextmanager
    def _ignore_failure(self) -> Iterator[None]:
        """The stores matter more than the UI: few tries, and a failure is only noted."""
        try:
            with override_settings({"client.max_retries": 2}):
                yield
        except Exception as error:
            self._log.debug("The server did not take an update (%s).", type(error).__name__)


def _form_of_run() -> dict[str, Any] | None:
    """The parameters, for a deployment's run: whoever starts one has its form, and no command line."""
    context = FlowRunContext.get()
    return context.parameters if context and context.flow_run and context.flow_run.deployment_id else None


_reporter: contextvars.ContextVar[RunReporter] = contextvars.ContextVar("reporter")


def current_reporter() -> RunReporter:
    return _reporter.get()


@contextmanager
def report_run() -> Iterator[RunReporter]:
    logging.getLogger("prefect.task_runs").addFilter(_is_worth_logging)
    logging.getLogger("prefect.flow_runs").addFilter(_is_not_a_repeat)
    reporter = RunReporter(current_listener())
    reporter.forget_earlier_tries()
    token = _reporter.set(reporter)
    try:
        with report_progress_to(reporter):
            yield reporter
    except BaseException:
        reporter.stop()
        raise
    finally:
        _reporter.reset(token)
        reporter.end()


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Of our own tasks' lines, drop the one that each ends with, and failures that the run's message gives."""
    if _reporter.get(None) is None:
        return True
    if _is_explained(record):
        return False
    record.msg, record.args = text.sanitize_text(record.getMessage()), None
    return not record.msg.startswith(("Finished in state", "Crash detected"))


def _is_not_a_repeat(record: logging.LogRecord) -> bool:
    """Once a deployment's run has ended Failed, its process logs the error again, with a traceback."""
    return not (_is_explained(record) and str(record.msg).startswith("Engine execution exited"))


def _is_explained(record: logging.LogRecord) -> bool:
    return isinstance(record.exc_info, tuple) and isinstance(record.exc_info[1], PacklineError)
