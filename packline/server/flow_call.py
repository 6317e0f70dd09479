"""Calls a flow for a program, and gives it the flow's own outcome whatever becomes of the server."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from packline.core.errors import PacklineError
from packline.report.model import Report
from packline.server.connection import ConfiguredServerLost, ServerFailed, TrimmedServerBroken, connected
from packline.server.prefect_internals import result_of
from packline.server.timeout import reset_timeout

_outcomes: ContextVar[list[Report | PacklineError]] = ContextVar("outcomes")


def return_to_caller(outcome: Report | PacklineError) -> None:
    """From inside the flow: its work has ended, and only the server has yet to be told."""
    _outcomes.get([]).append(outcome)
    reset_timeout()


def call_flow(start: Callable[[], Any], meanwhile: Callable[[], None] = lambda: None) -> Report:
    """`start` imports the flow, calls it and returns its state. `meanwhile` runs first, as a server starts."""
    try:
        return _call(start, meanwhile, trimmed=True)
    except TrimmedServerBroken as error:
        warning = f"{error} Prefect's own server took over, which is slower to start."
    return _warned(_call(start, lambda: None, trimmed=False), warning)


def _call(start: Callable[[], Any], meanwhile: Callable[[], None], *, trimmed: bool) -> Report:
    outcomes: list[Report | PacklineError] = []
    token = _outcomes.set(outcomes)
    try:
        with connected(trimmed=trimmed, meanwhile=meanwhile):
            return _returned(result_of(start()))
    except ServerFailed as error:
        if not outcomes:
            raise
        failure = error
    finally:
        _outcomes.reset(token)
    report = _returned(outcomes[0])
    if isinstance(failure, ConfiguredServerLost):
        return _warned(
            report, f"{failure.server} stopped answering, so it may still show this run as Running."
        )
    return report


def _returned(outcome: Report | BaseException) -> Report:
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome


def _warned(report: Report, warning: str) -> Report:
    return {**report, "warnings": [*report["warnings"], warning]}
