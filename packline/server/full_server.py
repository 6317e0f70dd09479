"""The child process that runs Prefect's whole server: the API, the scheduler and the UI."""

import asyncio
import gc
import os
import signal
import socket

from packline.server import prefect_internals
from packline.server.access import PASSWORD_VARIABLE, OwnerOnlySocket
from packline.workers.child_processes import die_with_parent


def main(descriptor: str) -> None:
    die_with_parent()
    gc.disable()  # imports make many objects and little garbage
    # With a password, Prefect itself lets in whoever has it.
    kind = socket.socket if os.environ.get(PASSWORD_VARIABLE) else OwnerOnlySocket
    asyncio.run(_serve(kind(fileno=int(descriptor))))


async def _serve(listener: socket.socket) -> None:
    import uvicorn

    app = prefect_internals.whole_app()
    config = uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=2)
    gc.freeze()
    gc.enable()
    # Entered here because uvicorn would swallow the reason for a failed start.
    async with app.router.lifespan_context(app):
        # uvicorn raises SIGTERM again once it has stopped, but the services have yet to save their work.
        signal.signal(signal.SIGTERM, lambda *_: None)
        await uvicorn.Server(config).serve([listener])
