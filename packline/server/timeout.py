"""How long a program waits for a Prefect server that has gone silent.

Prefect tries each request for a minute, and a run ends with five in a row. Here they share one limit.
"""

import time
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx


class SilenceTimeout:
    """Refuses requests once the server has answered none for `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._silent_since: float | None = None

    def httpx_settings(self, timeout: float) -> dict[str, Any]:
        return {
            "timeout": timeout,
            "event_hooks": {"request": [self._on_request], "response": [self._on_response]},
        }

    def renew(self) -> None:
        self._silent_since = None

    def _on_request(self, request: "httpx.Request") -> None:
        import httpx

        since = self._silent_since = self._silent_since or time.monotonic()
        if time.monotonic() - since > self._seconds:
            raise httpx.TransportError("The server is silent.")  # Prefect retries only its subclasses

    def _on_response(self, response: "httpx.Response") -> None:
        # A proxy in front of a dead server answers 502 or 503. A 429 comes from one that is alive.
        if not response.is_server_error:
            self.renew()


current_timeout: ContextVar[SilenceTimeout | None] = ContextVar("silence", default=None)


def reset_timeout() -> None:
    """The server may be back."""
    if silence := current_timeout.get():
        silence.renew()
