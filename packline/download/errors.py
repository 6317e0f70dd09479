"""How a download fails, and what each answer or exception means."""

import errno
import os
import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime

import aiohttp

from packline.core.links import Cause, Failure

_BY_STATUS = {
    401: Cause.FORBIDDEN,
    403: Cause.FORBIDDEN,
    404: Cause.NOT_FOUND,
    408: Cause.SERVER_ERROR,
    410: Cause.NOT_FOUND,
    429: Cause.RATE_LIMITED,
}
# These are this machine's fault, and say nothing of the URL.
_LOCAL = (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOBUFS)


class Unavailable(Exception):
    """One URL gives no picture. `retry_after` is the seconds that its host asked for."""

    def __init__(self, cause: Cause, detail: str, retry_after: float | None = None) -> None:
        super().__init__(cause, detail)
        self.failure, self.retry_after = Failure(cause, detail), retry_after


def parse_retry_after(value: str) -> float | None:
    """It is a number of seconds, or a date."""
    if value.strip().isdecimal():
        return float(value)
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(value)
        return max(0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return None


def describe_status(answer: aiohttp.ClientResponse) -> Unavailable:
    cause = _BY_STATUS.get(answer.status, Cause.SERVER_ERROR if answer.status >= 500 else Cause.HTTP_ERROR)
    return Unavailable(
        cause, f"HTTP {answer.status}", parse_retry_after(answer.headers.get("Retry-After", ""))
    )


def describe_error(error: aiohttp.ClientError | ValueError) -> Exception:
    """The client's own messages quote URLs, so they are never passed on."""
    match error:
        case OSError(errno=number) if number in _LOCAL:
            return OSError(number, os.strerror(number or 0))
        case aiohttp.ClientConnectorCertificateError():
            return Unavailable(Cause.TLS, "its certificate is not trusted")
        case aiohttp.ClientSSLError():
            return Unavailable(Cause.TLS, "the TLS handshake failed")
        case aiohttp.ClientConnectorDNSError():
            return Unavailable(Cause.DNS, "its name was not found")
        case ValueError():
            return Unavailable(Cause.INVALID_URL, "it is no valid URL")
        case aiohttp.ClientConnectorError():
            return Unavailable(Cause.CONNECTION, "no connection could be made")
    return Unavailable(Cause.CONNECTION, "the answer was cut off or garbled")
