"""Every name of Prefect's that is not public, so that a new Prefect has one file to be checked against.

Prefect is imported inside each function, since that takes seconds.
"""

import asyncio
import concurrent.futures
import contextlib
import importlib
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

if TYPE_CHECKING:
    from fastapi import FastAPI
    from prefect import Flow, State
    from prefect.filesystems import LocalFileSystem

LOGGERS = ("prefect", "prefect._internal", "EventsWorker", "APILogWorker")
_ROUTERS = ("flow_runs", "flows", "artifacts", "task_runs", "logs", "concurrency_limits_v2", "admin")
# A queue shrinks even when its server is gone, as items run out of retries, but slower than this.
_STALLED_ITEMS, _STALLED_SECONDS = 30, 3


def result_of(state: "State[Any]") -> Any:
    """What the run returned, or its error."""
    # Without `_sync`, a caller with a running event loop, as in a notebook, would get a coroutine.
    return state.result(raise_on_failure=False, _sync=True)  # type: ignore[call-overload]


def record_parameters_as(flow: "Flow[..., Any]", change: Callable[[Any], Any]) -> None:
    """Change what the server is told of a call's parameters. The flow still gets them as they were given."""
    flow.serialize_parameters = change  # type: ignore[method-assign, assignment]


def make_unnamed_storage(folder: Path) -> "LocalFileSystem":
    """Result storage whose path Prefect leaves out of each result. It is read directly, never by its id."""
    from prefect.filesystems import LocalFileSystem

    storage = LocalFileSystem.model_construct(basepath=str(folder))
    storage._block_document_id = UUID(int=0)
    return storage


def whole_app() -> "FastAPI":
    """Prefect's server: the API, the scheduler and the UI."""
    from prefect.server.api.server import create_app

    _lock_before_reading()
    return create_app()


def _lock_before_reading() -> None:
    """Make each of SQLite's transactions wait for the write lock at its start.

    Most of Prefect's read first and lock later. If another has committed in between, as the runner's poll
    does every second, SQLite fails at once whatever its timeout, and the request gets a 503.
    """
    from prefect.server.database.configurations import SQLITE_BEGIN_MODE, AioSqliteConfiguration

    begin = AioSqliteConfiguration.begin_transaction

    @contextlib.asynccontextmanager
    async def begin_locked(self: Any, session: Any, with_for_update: bool = False) -> AsyncIterator[Any]:
        async with begin(self, session, with_for_update=True) as transaction:
            await session.connection()
            # Or a reader that is opened meanwhile would wait for this very lock.
            SQLITE_BEGIN_MODE.set("DEFERRED")
            yield transaction

    AioSqliteConfiguration.begin_transaction = begin_locked  # type: ignore[method-assign]


async def trimmed_app() -> "FastAPI":
    """Only the routes that a flow calls: no migrations, UI or background services."""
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
    return app


async def create_tables() -> None:
    """Make today's schema directly, where the migrations would take ten seconds to reach it."""
    from prefect.server.database import provide_database_interface

    database = provide_database_interface()
    for table in database.Base.metadata.tables.values():
        # The models declare some indexes twice, which only the migrations get away with.
        table.indexes = set({index.name: index for index in table.indexes}.values())
    async with (await database.engine()).begin() as connection:
        await connection.run_sync(database.Base.metadata.create_all)


def flush_logs_and_events(stalled_seconds: float = _STALLED_SECONDS) -> None:
    """Send what Prefect has queued, and drop it once the server stops taking any.

    Left alone, Prefect does this at interpreter exit, and retries each item for as long as it likes.
    It has no public way to give up.
    """
    from prefect._internal.concurrency.services import _active_services
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in list(_active_services):
        if not isinstance(worker, EventsWorker | APILogWorker) or not worker._started:
            continue
        drained = worker._drain()
        while True:
            waiting = worker._queue.qsize()
            concurrent.futures.wait([drained], stalled_seconds)
            if drained.done() or waiting - worker._queue.qsize() < _STALLED_ITEMS:
                break
        if not drained.done() and worker._loop is not None:
            worker._loop.call_soon_threadsafe(_cancel_task_of, worker)
            with contextlib.suppress(TimeoutError):
                drained.result(_STALLED_SECONDS)


def _cancel_task_of(worker: object) -> None:
    for task in asyncio.all_tasks():
        frame = getattr(task.get_coro(), "cr_frame", None)
        if frame is not None and frame.f_locals.get("self") is worker:
            task.cancel()
