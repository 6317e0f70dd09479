"""Calls a flow for a program, and gives it the flow's own outcome whatever becomes of the server."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from packline.core.errors import PacklineError
from packline.report.model import Report
from packline.server.connection import ConfiguredServerLost, ServerFailed, connect
from packline.server.prefect_internals import result_of
from packline.server.timeout import reset_timeout

_outcomes: ContextVar[list[Report | PacklineError]] = ContextVar("outcomes")


def return_to_caller(outcome: Report | PacklineError) -> None:
    """From inside the flow: its work has ended, and only the server has yet to be told."""
    _outcomes.get([]).append(outcome)
    reset_timeout()


def call_flow(start: Callable[[], Any], meanwhile: Callable[[], None] = lambda: None) -> Report:
    """`start` imports the flow, calls it and returns its state. `meanwhile` runs first, as a server starts."""
    outcomes: list[Report | PacklineError] = []
    token, warnings = _outcomes.set(outcomes), []
    try:
        with connect(meanwhile=meanwhile):
            outcome = result_of(start())
    except ServerFailed as error:
        if not outcomes:
            raise
        outcome = outcomes[0]
        if isinstance(error, ConfiguredServerLost):
            warnings.append(f"{error.server} stopped answering, so it may still show this run as Running.")
    finally:
        _outcomes.reset(token)
    if isinstance(outcome, BaseException):
        raise outcome
    return {**outcome, "warnings": [*outcome["warnings"], *warnings]}
