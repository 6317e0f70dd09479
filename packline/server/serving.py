"""`packline serve`: a Prefect server with its UI, and a runner for the deployments."""

import contextlib
import dataclasses
import json
import os
import signal
import socket
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from packline.core.errors import UsageError
from packline.deployments.plan import PlannedDeployment, plan_deployments
from packline.server import full_server, runner
from packline.server.access import CONNECTIONS, PASSWORD_VARIABLE
from packline.server.configured import check_answers, configured_url, without_credentials
from packline.server.quiet import quiet_console, quiet_environment
from packline.server.server_process import LOOPBACK, ServerProcess, listen, server_process
from packline.workers.child_processes import Child

_RUNNER = "The runner of the deployments"
# Seconds to stop in. The runner's are for cancelling the runs in progress.
_RUNNER_GRACE = 15
_SERVER_GRACE = 5


def serve(recipes: Sequence[Path], port: int) -> None:
    """Serve the shipped recipes, `recipes` and `check` until Ctrl-C or SIGTERM."""
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGTERM))  # a shell's background job ignores it
    with contextlib.suppress(KeyboardInterrupt), quiet_environment(), contextlib.ExitStack() as running:
        url = configured_url()
        running.enter_context(quiet_console())
        plan = plan_deployments(recipes)
        server = None
        if url and not _names_our_free_port(url, port):
            check_answers(url)
        else:
            server = running.enter_context(_own_server(listen(port)))
            url = server.api_url
            print("Starting the Prefect server...", file=sys.stderr, flush=True)

        channel, runners_end = socket.socketpair()
        with channel, runners_end:
            child = _runner(url, runners_end, server.password if server else None)
            running.callback(child.stop, _RUNNER_GRACE)
            runners_end.close()
            if server:
                server.wait_until_ready()
            _register(plan, channel, child)

        _announce(url, plan, own_server=server is not None)
        while True:
            if server:
                server.check_alive()
            child.check_alive(_RUNNER)
            time.sleep(0.5)


def _names_our_free_port(url: str, port: int) -> bool:
    """Whether `url` is just the `export` line that an earlier `serve` printed, with nobody there now."""
    if url.rstrip("/") in (f"http://{LOOPBACK}:{port}/api", f"http://localhost:{port}/api"):
        with contextlib.suppress(UsageError), listen(port):
            return True
    return False


def _own_server(listener: socket.socket) -> contextlib.AbstractContextManager[ServerProcess]:
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    origin = f"http://{LOOPBACK}:{listener.getsockname()[1]}"
    defaults = {
        # Prefect would unpack its UI inside site-packages, which may be read-only.
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(settings.home / "packline-ui"),
        "PREFECT_SERVER_UI_API_URL": "/api",  # relative, so that the UI works through a tunnel
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origin,  # Prefect's default lets any web page start runs
        # With these, `prefect deployment run --watch` shows the run's log.
        "PREFECT_SERVER_LOGS_STREAM_OUT_ENABLED": "true",
        "PREFECT_SERVER_LOGS_STREAM_PUBLISHING_ENABLED": "true",
        "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_SERVICES_SCHEDULER_LOOP_SECONDS": "5",  # or a new schedule goes unnoticed for a minute
    }
    env = {
        **defaults,
        **settings.to_environment_variables(exclude_unset=True),
        **os.environ,
        "PREFECT_API_URL": f"{origin}/api",
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    }
    if settings.server.api.auth_string:
        env[PASSWORD_VARIABLE] = settings.server.api.auth_string.get_secret_value()
    elif not CONNECTIONS.exists():
        raise UsageError(
            f"On this system any account could use the server: set {PASSWORD_VARIABLE}, "
            "and PREFECT_API_AUTH_STRING too, to NAME:PASSWORD."
        )
    return server_process(full_server.__name__, listener, env, grace=_SERVER_GRACE)


def _runner(url: str, channel: socket.socket, password: str | None) -> Child:
    env = {
        **os.environ,
        "PREFECT_API_URL": url,
        "PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL": "CRITICAL",  # runs log to the server
        "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
        "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
        **({"PREFECT_API_AUTH_STRING": password} if password else {}),
        "PYTHONSAFEPATH": "1",  # a run imports nothing from the working directory
    }
    return Child(runner.__name__, [channel.fileno()], env)


def _register(plan: list[PlannedDeployment], channel: socket.socket, child: Child) -> None:
    with contextlib.suppress(ConnectionError):
        channel.sendall(json.dumps([dataclasses.asdict(planned) for planned in plan]).encode() + b"\n")
        if channel.recv(1):
            return
    child.process.wait()
    child.check_alive(_RUNNER)


def _announce(url: str, plan: list[PlannedDeployment], *, own_server: bool) -> None:
    from prefect.settings import get_current_settings

    ui_url = url.removesuffix("/api") if own_server else get_current_settings().ui_url or url
    lines = ["Serving these deployments until Ctrl-C:"]
    for planned in plan:
        schedule = f"  at {planned.cron} ({planned.timezone or 'UTC'})" if planned.cron else ""
        lines.append(f"  {planned.flow}/{planned.name}{schedule}")
    lines += [
        f"The UI is at {without_credentials(ui_url)}",
        "To start a run from another shell:",
        f"  export PREFECT_API_URL={without_credentials(url)}",
        "  prefect deployment run pack/pack-coco -p source=PATH -p output=PATH --watch",
    ]
    print("\n".join(lines), file=sys.stderr, flush=True)
