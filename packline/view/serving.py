"""Run the viewer on loopback, for the account that started it, until it is interrupted."""

import asyncio
import os
import threading
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import uvicorn

from packline.server.access import OwnerOnlySocket
from packline.server.server_process import LOOPBACK, listen
from packline.storage.paths import full_path
from packline.view.app import make_app
from packline.view.viewer import Viewers
from packline.workers.cores import usable_cores
from packline.workers.fork_server import ForkServer

# A browser asks for six pictures at a time, and each worker takes memory.
_MOST_WORKERS = 3
_PRELOADED = ("packline.view.drawing", "packline.report.overlays", "packline.imaging.render")


@contextmanager
def open_viewers(output: str, exclude: Path | None) -> Iterator[Viewers]:
    size = min(usable_cores(), _MOST_WORKERS)
    with (
        closing(ForkServer(_PRELOADED)) as forks,
        closing(Viewers(full_path(output), forks, size, exclude and exclude.expanduser())) as viewers,
    ):
        viewers.get().marks.read()  # a file that cannot be read is refused now
        yield viewers


def make_server(viewers: Viewers) -> uvicorn.Server:
    return uvicorn.Server(
        uvicorn.Config(make_app(viewers), log_level="error", lifespan="off", timeout_graceful_shutdown=1)
    )


def serve_viewer(
    output: str, port: int, exclude: Path | None, say: Callable[[str], None], *, opens_browser: bool
) -> None:
    with OwnerOnlySocket(fileno=listen(port).detach()) as listener, open_viewers(output, exclude) as viewers:
        address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/"
        say(f"Look through {output} at {address} and stop with Ctrl-C.")
        say(f"Marks go to {viewers.get().marks.path}")
        # With no screen, Python would start a text browser in this terminal.
        if opens_browser and {"DISPLAY", "WAYLAND_DISPLAY", "BROWSER"} & os.environ.keys():
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        with suppress(KeyboardInterrupt), asyncio.Runner() as runner:
            try:
                runner.run(make_server(viewers).serve([listener]))
            finally:
                viewers.close()  # or the loop would wait for requests that wait for workers
