"""How long a program waits for a Prefect server: minutes for one that is slow, and seconds for one that is gone.

Prefect tries each request for a minute, and a run ends with five in a row. Here they share one limit.
"""

import threading
import time
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Self

from packline.core.progress import current_listener

if TYPE_CHECKING:
    import httpx

_SLOW_SECONDS = 300
_FIRST_TRY = "packline_first_try"


class SilenceTimeout:
    """Refuses requests once they have been failing for `seconds`. One that only takes long has not failed."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._listener = seconds, current_listener()
        self._failing_since: float | None = None
        self._notice: threading.Timer | None = None
        self._has_said = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cancel_notice()

    def httpx_settings(self) -> dict[str, Any]:
        from prefect.settings import get_current_settings

        api = get_current_settings().api
        is_given = api.request_timeout != type(api).model_fields["request_timeout"].default
        return {
            "timeout": api.request_timeout if is_given else _SLOW_SECONDS,
            "event_hooks": {"request": [self._on_request], "response": [self._on_response]},
        }

    def renew(self) -> None:
        self._failing_since = None

    def _on_request(self, request: "httpx.Request") -> None:
        import httpx

        now = time.monotonic()
        if _FIRST_TRY in request.extensions:  # Prefect sends the same request again
            self._failing_since = self._failing_since or request.extensions[_FIRST_TRY]
        request.extensions.setdefault(_FIRST_TRY, now)
        if self._failing_since and now - self._failing_since > self._seconds:
            raise httpx.TransportError("The server is silent.")  # Prefect retries only its subclasses
        if not (self._notice or self._has_said):
            self._notice = notice = threading.Timer(self._seconds, self._say_waiting)
            notice.daemon = True
            notice.start()

    def _on_response(self, response: "httpx.Response") -> None:
        self._cancel_notice()
        # A proxy in front of a dead server answers 502 or 503. A 429 comes from one that is alive.
        if not response.is_server_error:
            self.renew()
        response.request.extensions[_FIRST_TRY] = time.monotonic()

    def _say_waiting(self) -> None:
        self._has_said = True
        self._listener.note("The Prefect server is slow to answer. Waiting for it.")

    def _cancel_notice(self) -> None:
        if notice := self._notice:
            self._notice = None
            notice.cancel()


current_timeout: ContextVar[SilenceTimeout | None] = ContextVar("silence", default=None)


def reset_timeout() -> None:
    """The server may be back."""
    if silence := current_timeout.get():
        silence.renew()
