"""The child process that gives one run a Prefect server of its own.

Nobody looks at this server, so it is only the routes that a flow calls, on a database in memory:
no migrations, UI or background services, and no file for a kill to leave behind.
"""

import asyncio
import contextlib
import gc
import importlib
import os
import socket

from packline.server.child import inherited_socket, last_words
from packline.workers.child_processes import die_with_parent

_ROUTERS = ("flow_runs", "flows", "artifacts", "task_runs", "logs", "concurrency_limits_v2", "admin")


def environment() -> dict[str, str]:
    """The caller's environment, cut off from the user's Prefect settings and database."""
    return {
        **{name: value for name, value in os.environ.items() if not name.upper().startswith("PREFECT_")},
        "PREFECT_HOME": os.devnull,
        "PREFECT_SERVER_DATABASE_CONNECTION_URL": "sqlite+aiosqlite:///:memory:",
        "DO_NOT_TRACK": "1",
    }


def main() -> None:
    die_with_parent()
    gc.disable()  # imports make many objects and little garbage
    with last_words():
        asyncio.run(_serve(inherited_socket()))


async def create_tables() -> None:
    """Make today's schema directly, where the migrations would take ten seconds to reach it."""
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    for table in database.Base.metadata.tables.values():
        # The models declare some indexes twice, which only the migrations get away with.
        table.indexes = set({index.name: index for index in table.indexes}.values())
    async with (await database.engine()).begin() as connection:
        await connection.run_sync(database.Base.metadata.create_all)


async def _serve(listener: socket.socket) -> None:
    import uvicorn
    from fastapi import FastAPI, WebSocket, WebSocketDisconnect
    from fastapi.responses import JSONResponse
    from prefect.server.exceptions import ObjectNotFoundError

    app = FastAPI(openapi_url=None)
    app.add_exception_handler(ObjectNotFoundError, lambda _, error: JSONResponse(str(error), 404))
    for name in _ROUTERS:
        app.include_router(importlib.import_module(f"prefect.server.api.{name}").router, prefix="/api")

    @app.websocket("/api/events/in")
    async def discard_events(websocket: WebSocket) -> None:
        """Events feed only the UI and automations, but a client insists on sending them."""
        with contextlib.suppress(WebSocketDisconnect):
            await websocket.accept(subprotocol="prefect")
            await websocket.receive_json()
            await websocket.send_json({"type": "auth_success"})
            while True:
                await websocket.receive_text()

    await create_tables()
    gc.freeze()
    gc.enable()
    # The client may be busy or suspended for any length of time, so its connections never expire.
    config = uvicorn.Config(
        app, log_level="error", lifespan="off", ws_ping_interval=None, timeout_keep_alive=10**6
    )
    await uvicorn.Server(config).serve([listener])
