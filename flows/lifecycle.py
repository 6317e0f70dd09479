"""What the flows share: taking the output, reporting to the UI, and ending with a reason."""

import functools
import inspect
import json
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, ParamSpec

from prefect import Flow
from prefect.context import FlowRunContext
from prefect.runtime import deployment
from prefect.states import Failed
from prefect.transactions import CommitMode, get_transaction, transaction

from packline.core.errors import PacklineError
from packline.core.os_errors import translate_os_errors
from packline.core.recipe.model import RunSettings
from packline.dataset.destination import Destination
from packline.flows.artifact_text import sanitize_text
from packline.flows.pasted_paths import trim_pasted_paths
from packline.flows.run_artifacts import current_reporter, report_run
from packline.pipeline.run import Run, open_run
from packline.report.model import Report
from packline.server.flow_call import return_to_caller
from packline.server.prefect_internals import record_parameters_as
from packline.server.settings import skip_certificates_on_loopback

P = ParamSpec("P")


def sanitize_parameters(flow: Flow[P, Any]) -> Flow[P, Any]:
    """Prefect sends a call's parameters to the server, which takes only UTF-8 and should see no password."""
    # Prefect's own way to plain values would load FastAPI.
    record_parameters_as(
        flow, lambda given: _as_text(json.loads(json.dumps(given, skipkeys=True, default=str)))
    )
    return flow


def _as_text(value: Any) -> Any:
    if isinstance(value, dict):
        return {_as_text(key): _as_text(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_as_text(inner) for inner in value]
    return sanitize_text(value) if isinstance(value, str) else value


def fail_with_reason(body: Callable[P, Report]) -> Callable[P, Any]:
    """End the run Failed with the error's one sentence as its message, which automations can alert on."""

    @functools.wraps(body)
    def run(*args: P.args, **kwargs: P.kwargs) -> Any:
        parameters = trim_pasted_paths(inspect.signature(body).bind(*args, **kwargs).arguments)
        with skip_certificates_on_loopback(), report_run() as reporter:
            try:
                with _cache_at_once(), translate_os_errors():
                    report = body(**parameters)  # type: ignore[call-arg]
            except PacklineError as error:
                return_to_caller(error)
                return Failed(message=reporter.fail(error), data=error)
            return_to_caller(report)
            reporter.finish(report)
            return report

    return run


def _cache_at_once() -> AbstractContextManager[Any]:
    """Inside a user's task, Prefect would hold every result until that task ends, and a kill would lose all."""
    return transaction(commit_mode=CommitMode.EAGER) if get_transaction() else nullcontext()


def _is_deployed() -> bool:
    """Only a subflow needs `deployment.id`, which takes a new client and a request."""
    run = (context := FlowRunContext.get()) and context.flow_run
    return bool(run and (run.deployment_id or (run.parent_task_run_id and deployment.id)))


@contextmanager
def open_flow_run(
    destination: Destination, settings: RunSettings, source: str | None = None
) -> Iterator[Run]:
    """A deployment's run waits its turn for the output. A person's is told at once that it is taken."""
    reporter = current_reporter()
    reporter.set_output(destination.name)
    with open_run(destination, settings, source, reporter.wait if _is_deployed() else None) as run:
        yield run
