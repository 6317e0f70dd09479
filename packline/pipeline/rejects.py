"""Which rejected items the next pack tries again."""

from packline.core.errors import Reason
from packline.dataset.index import Index, IndexRow
from packline.sources.listing import LISTED_BAD

# The file could not be read. `chmod` changes no fingerprint, so only trying tells whether they now can.
READ_FAILURES = frozenset({Reason.MISSING, Reason.UNREADABLE})
# These too can succeed with the same bytes: given more time or memory, a higher limit, or another extra.
_RETRYABLE = READ_FAILURES | {Reason.CRASHED, Reason.TIMEOUT, Reason.TOO_LARGE}
_RETRYABLE |= {Reason.UNSUPPORTED, Reason.STEP_FAILED}


def is_retryable(reason: str | None, fingerprint: str) -> bool:
    return reason in _RETRYABLE and not fingerprint.startswith(LISTED_BAD)


def list_retryable_rejects(index: Index) -> list[IndexRow]:
    return [row for row in index.rejects() if is_retryable(row.reason, row.fingerprint)]
