"""The exceptions that packline raises, and the reasons for rejecting an item."""

import enum
import importlib
from types import ModuleType
from typing import Any, ClassVar


class PacklineError(Exception):
    """A failure that one sentence explains. The command line prints it with no traceback."""

    exit_status: ClassVar[int] = 2

    def __str__(self) -> str:
        """Escape the bytes of a file name that are not UTF-8, so that the message can be printed and stored."""
        return super().__str__().encode(errors="backslashreplace").decode()


class UsageError(PacklineError, ValueError):
    """A wrong call, config or environment. Trying again cannot help."""


class UnknownOrientation(UsageError):
    """A photo has an orientation tag, and nothing tells which way up its annotations were drawn."""


class DataError(PacklineError, ValueError):
    """A problem with the data. `report` holds the run's report, where there is one."""

    exit_status = 1
    report: dict[str, Any] | None = None


class TransientError(PacklineError):
    """A temporary failure: I/O, the network, a dead worker. The only kind that is retried."""


class Reason(enum.StrEnum):
    """Why an item was left out. The values appear in reports."""

    EMPTY = "empty"
    TRUNCATED = "truncated"
    NOT_AN_IMAGE = "not_an_image"
    CORRUPT = "corrupt"
    MALFORMED = "malformed"
    DUPLICATE_ID = "duplicate_id"
    TOO_LARGE = "too_large"
    UNSUPPORTED = "unsupported"
    MISSING = "missing"
    UNREADABLE = "unreadable"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    STEP_FAILED = "step_failed"


class Rejected(Exception):
    """One item is bad. The run counts it and goes on."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(reason, detail)
        self.reason = reason
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.reason}: {self.detail}"


class Excluded(Exception):
    """A good item that the recipe leaves out. `by` is a filter's key, or a step."""

    def __init__(self, by: str) -> None:
        super().__init__(by)
        self.by = by


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise UsageError(
            f"This needs the {extra} extra: run `pip install '.[{extra}]'` in a clone of packline."
        ) from None
