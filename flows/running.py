"""What the flows share: taking the output, and ending with a reason."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ParamSpec

from prefect import get_run_logger
from prefect.runtime import deployment
from prefect.states import Failed

from packline.errors import PacklineError
from packline.faults import explained
from packline.output.folder import Output
from packline.packing.job import Job, open_job
from packline.recipe.model import RunSettings
from packline.report import Report
from packline.wording import printable

P = ParamSpec("P")


def failing_with_reason(body: Callable[P, Report]) -> Callable[P, Any]:
    """End the run Failed with the error's one sentence as its message, which automations can alert on."""

    @functools.wraps(body)
    def run(*args: P.args, **kwargs: P.kwargs) -> Any:
        try:
            with explained():
                return body(*args, **kwargs)
        except PacklineError as error:
            return Failed(message=printable(str(error)), data=error)

    return run


@contextmanager
def running(output: Output, run: RunSettings) -> Iterator[Job]:
    """A deployment's run waits its turn for the output. A person's is told at once that it is taken."""
    logger = get_run_logger()
    logger.info("Output: %s", printable(str(output.path)))
    on_wait = functools.cache(lambda: logger.info("Waiting for another run on this output."))
    with open_job(output, run, on_wait if deployment.id else None) as job:
        yield job
