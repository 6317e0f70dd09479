"""Gives a flow a Prefect server to talk to: the user's, or else a private one."""

import contextlib
import secrets
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from packline.core.errors import PacklineError, UsageError
from packline.server import private_server
from packline.server.configured import (
    check_answers,
    configured_url,
    is_probably_configured,
    without_credentials,
)
from packline.server.prefect_internals import flush_logs_and_events
from packline.server.quiet import quiet_console, quiet_environment
from packline.server.server_process import ServerProcess, listen, server_process
from packline.server.timeout import SilenceTimeout, current_timeout

_NO_TELEMETRY = {"cloud.enable_orchestration_telemetry": False, "telemetry.enable_resource_metrics": False}
# With Prefect's pauses between tries, a run ends at most about 25 seconds after its work.
_SILENCE_SECONDS = 10
_private: ContextVar[bool] = ContextVar("private", default=False)


class ServerFailed(UsageError):
    """The fault is the Prefect server's, and not the flow's."""


class ConfiguredServerLost(ServerFailed):
    def __init__(self, server: str) -> None:
        super().__init__(server)
        self.server = server

    def __str__(self) -> str:
        return f"{self.server} stopped answering: when it is back, run the same command again to go on."


def on_private_server() -> bool:
    """Whether the server will be thrown away after this run, with nobody having looked at it."""
    return _private.get()


@contextlib.contextmanager
def connect(*, meanwhile: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Inside this, a flow can be called and Prefect prints nothing.

    Import the flow inside it too: a private server starts up while that import runs.
    So does `meanwhile`, before Prefect is loaded.
    """
    with quiet_environment(), contextlib.ExitStack() as private:
        server = None
        if "prefect" not in sys.modules and not is_probably_configured():
            server = private.enter_context(_private_server())
        meanwhile()
        url = configured_url()

        from prefect.context import FlowRunContext, TaskRunContext

        if FlowRunContext.get() or TaskRunContext.get():
            with quiet_console():
                yield
        elif url:
            private.close()
            with _use_configured(url):
                yield
        else:
            with _use_private(server or private.enter_context(_private_server())):
                yield


def _private_server() -> contextlib.AbstractContextManager[ServerProcess]:
    return server_process(
        private_server.__name__, listen(), private_server.environment(f"run:{secrets.token_hex(16)}")
    )


def _is_from_server(error: Exception) -> bool:
    import httpx
    from prefect.exceptions import ObjectNotFound

    return isinstance(error, httpx.HTTPError | ObjectNotFound)


@contextlib.contextmanager
def _use_configured(url: str) -> Iterator[None]:
    from prefect.context import SyncClientContext

    with _client_settings({}):
        check_answers(url)
        silence = SilenceTimeout(_SILENCE_SECONDS)
        token = current_timeout.set(silence)
        try:
            with silence, SyncClientContext(silence.httpx_settings()):
                yield
        except Exception as error:
            if not _is_from_server(error):
                raise
            flush_logs_and_events(stalled_seconds=0)
            raise ConfiguredServerLost(f"The Prefect server at {without_credentials(url)}") from error
        finally:
            current_timeout.reset(token)


@contextlib.contextmanager
def _use_private(server: ServerProcess) -> Iterator[None]:
    from pydantic import SecretStr

    settings: dict[str, Any] = {
        "api.url": server.api_url,
        "api.key": None,
        "api.auth_string": SecretStr(server.password or ""),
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
            if isinstance(error, PacklineError) or not (
                _is_from_server(error) or server.child.process.poll()
            ):
                raise
            raise _private_failure(server, error) from error
        finally:
            _private.reset(token)


def _private_failure(server: ServerProcess, error: Exception) -> ServerFailed:
    reason = f"The Prefect server failed: {(str(error) or type(error).__name__).splitlines()[0]}"
    # A server that fails closes its port a moment before it ends.
    with contextlib.suppress(subprocess.TimeoutExpired):
        server.child.process.wait(2)
    try:
        server.check_alive()
    except UsageError as ended:
        reason = str(ended)
    return ServerFailed(f"{reason.rstrip('.')}.")


@contextlib.contextmanager
def _client_settings(settings: dict[str, Any]) -> Iterator[None]:
    from packline.server.settings import override_settings, skip_certificates_on_loopback

    with quiet_console():
        # Prefect keeps one event connection per process, whichever server it was opened to.
        flush_logs_and_events()
        with override_settings(settings | _NO_TELEMETRY), skip_certificates_on_loopback():
            try:
                yield
            finally:
                flush_logs_and_events()
