"""Run packline in processes that may be killed or may crash, without importing Prefect anew in each.

They are forked from a helper process that has imported everything and has no threads.
"""

import contextlib
import io
import json
import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection
from typing import Any

from pydantic import SecretStr

from packline.cli import main
from packline.server import private_server
from packline.server.server_process import listen, server_process

_PRELOADED = ["prefect.main", "packline.flows.pack", "packline.flows.repair", "packline.cli.running"]


@contextlib.contextmanager
def shared_server() -> Iterator[None]:
    """One light Prefect server for all the runs of a campaign."""
    with server_process(private_server.__name__, listen(), private_server.environment("run:tests")) as server:
        os.environ.update(
            PREFECT_API_URL=server.api_url,
            PREFECT_API_AUTH_STRING=str(server.password),
            PREFECT_CLIENT_CSRF_SUPPORT_ENABLED="false",
            PREFECT_CLIENT_SERVER_VERSION_CHECK_ENABLED="false",
            DO_NOT_TRACK="1",
        )
        yield


class Fork:
    """Calls `function(pipe, *arguments)` in a new process, which has this one's environment."""

    def __init__(self, function: Callable[..., object], *arguments: object) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(_PRELOADED)
        self._pipe, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_enter, args=(dict(os.environ), function, theirs, *arguments))
        self.process.start()
        theirs.close()

    def messages(self) -> Iterator[Any]:
        """What the function sends, until its process ends."""
        with self._pipe, contextlib.suppress(EOFError):
            while True:
                yield self._pipe.recv()
        self.process.join()


def _enter(environment: dict[str, str], function: Callable[..., object], *arguments: object) -> None:
    from packline.server.settings import override_settings

    os.environ.clear()
    os.environ.update(environment)
    password = os.environ.get("PREFECT_API_AUTH_STRING")
    with override_settings(
        {"api.url": os.environ.get("PREFECT_API_URL"), "api.auth_string": password and SecretStr(password)}
    ):
        function(*arguments)


def _reply(pipe: Connection, function: Callable[..., object], *arguments: object) -> None:
    pipe.send(function(*arguments))


def forked(function: Callable[..., Any], *arguments: object) -> Any:
    """What the function returns, or None if it raised or its process died."""
    return next(iter(list(Fork(_reply, function, *arguments).messages())), None)


def command(arguments: Sequence[str]) -> dict[str, Any]:
    """Run a command in this process, and return its report with its exit status added."""
    out = io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(io.StringIO()):
        status = main([*arguments, "--json"])
    return {**json.loads(out.getvalue()), "status": status}


def forked_command(*arguments: object) -> dict[str, Any]:
    crashed = {"ok": False, "status": None, "error": "It crashed."}
    return forked(command, list(map(str, arguments))) or crashed
