"""The child process that gives one run a Prefect server of its own.

Nobody looks at this server, so it is only the routes that a flow calls, on a database in memory:
no migrations, UI or background services, and no file for a kill to leave behind.
"""

import asyncio
import gc
import os
import socket

from packline.server import prefect_internals
from packline.server.access import PASSWORD_VARIABLE, require_password
from packline.workers.child_processes import die_with_parent


def environment(password: str) -> dict[str, str]:
    """The caller's environment, cut off from the user's Prefect settings and database."""
    return {
        **{name: value for name, value in os.environ.items() if not name.upper().startswith("PREFECT_")},
        "PREFECT_HOME": os.devnull,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///:memory:",
        **({PASSWORD_VARIABLE: password} if password else {}),
        "DO_NOT_TRACK": "1",
    }


def main(descriptor: str) -> None:
    die_with_parent()
    gc.disable()  # imports make many objects and little garbage
    asyncio.run(_serve(socket.socket(fileno=int(descriptor))))


async def _serve(listener: socket.socket) -> None:
    import uvicorn

    app = require_password(await prefect_internals.trimmed_app(), os.environ[PASSWORD_VARIABLE])
    gc.freeze()
    gc.enable()
    # The client may be busy or suspended for any length of time, so its connections never expire.
    config = uvicorn.Config(
        app, log_level="error", lifespan="off", ws_ping_interval=None, timeout_keep_alive=10**6
    )
    await uvicorn.Server(config).serve([listener])
