"""Gives a flow a Prefect server to talk to: the user's, or else a private one."""

import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from packline.core.errors import PacklineError, UsageError
from packline.server import private_server
from packline.server.configured import (
    check_answers,
    configured_url,
    probably_configured,
    without_credentials,
)
from packline.server.prefect_internals import flush_logs_and_events
from packline.server.quiet import quiet_console, quiet_environment
from packline.server.server_process import ServerProcess, listen, server_process

_NO_TELEMETRY = {
    "cloud.enable_orchestration_telemetry": False,
    "telemetry.enable_resource_metrics": False,
}
_private: ContextVar[bool] = ContextVar("private", default=False)


def on_private_server() -> bool:
    """Whether the server will be thrown away after this run, with nobody having looked at it."""
    return _private.get()


@contextlib.contextmanager
def connected() -> Iterator[None]:
    """Inside this, a flow can be called and Prefect prints nothing.

    Import the flow inside it too: a private server starts up while that import runs.
    """
    with quiet_environment(), contextlib.ExitStack() as private:
        server = None
        if "prefect" not in sys.modules and not probably_configured():
            server = private.enter_context(_private_server())
        url = configured_url()

        from prefect.context import FlowRunContext, TaskRunContext

        if FlowRunContext.get() or TaskRunContext.get():
            with quiet_console():
                yield
        elif url:
            private.close()
            with _using_configured(url):
                yield
        else:
            with _using_private(server or private.enter_context(_private_server())):
                yield


def _private_server() -> contextlib.AbstractContextManager[ServerProcess]:
    return server_process(private_server.__name__, listen(), private_server.environment())


@contextlib.contextmanager
def _using_configured(url: str) -> Iterator[None]:
    import httpx

    with _client_settings({}):
        check_answers(url)
        try:
            yield
        except httpx.TransportError as error:
            raise UsageError(
                f"The Prefect server at {without_credentials(url)} stopped answering: "
                "when it is back, run the same command to go on."
            ) from error


@contextlib.contextmanager
def _using_private(server: ServerProcess) -> Iterator[None]:
    settings: dict[str, Any] = {
        "api.url": server.api_url,
        "api.key": None,
        "api.auth_string": None,
        "api.request_timeout": 600.0,  # the first request waits for the server to start
        "client.max_retries": 0,  # once gone, this server never comes back
        "client.csrf_support_enabled": False,
        "client.server_version_check_enabled": False,
        "logging.to_api.enabled": False,
        "results.default_storage_block": None,  # the user's blocks live in the user's database
    }
    with _client_settings(settings):
        token = _private.set(True)
        try:
            yield
        except Exception as error:
            if not isinstance(error, PacklineError):
                server.check_alive()
            raise
        finally:
            _private.reset(token)


@contextlib.contextmanager
def _client_settings(settings: dict[str, Any]) -> Iterator[None]:
    from packline.server.settings import changed_settings

    with quiet_console():
        # Prefect keeps one event connection per process, whichever server it was opened to.
        flush_logs_and_events()
        with changed_settings(settings | _NO_TELEMETRY):
            try:
                yield
            finally:
                flush_logs_and_events()
