"""The child process that runs Prefect's whole server: the API, the scheduler and the UI."""

import asyncio
import gc
import socket
import sys

from packline.lifeline import die_with_parent


def main() -> None:
    die_with_parent()
    gc.disable()  # imports make many objects and little garbage
    try:
        asyncio.run(_serve(socket.socket(fileno=int(sys.argv[1]))))
    except Exception as error:
        # The parent quotes the last line.
        sys.exit(str(error).strip().partition("\n")[0] or type(error).__name__)


async def _serve(listener: socket.socket) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app()
    config = uvicorn.Config(app, log_level="error", lifespan="off", timeout_graceful_shutdown=2)
    gc.freeze()
    gc.enable()
    # Entered here because uvicorn would swallow the reason for a failed start.
    async with app.router.lifespan_context(app):
        await uvicorn.Server(config).serve([listener])
