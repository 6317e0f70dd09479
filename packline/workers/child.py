"""The worker's side: run calls until the pipe closes."""

import gc
import importlib
import mmap
import pickle
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from packline.workers.child_processes import die_with_parent
from packline.workers.crash_marker import MARK, CrashMarker


def main(pipe_descriptor: str, mark_descriptor: str, *modules: str) -> None:
    die_with_parent()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # albumentations would load torch for transforms that no worker uses, at 2 s and 200 MB each.
    sys.modules["albumentations.pytorch"] = None  # type: ignore[assignment]
    # A chunk's rows are many objects and no garbage.
    gc.set_threshold(20_000)
    for module in modules:
        importlib.import_module(module)
    pipe, mark = Connection(int(pipe_descriptor)), mmap.mmap(int(mark_descriptor), MARK.size)
    while True:
        try:
            call = pipe.recv_bytes()
        except EOFError:
            return
        pipe.send_bytes(_answer(call, mark))


def _answer(call: bytes, mark: mmap.mmap) -> bytes:
    function, history, arguments = pickle.loads(call)
    marker = CrashMarker(history, mark)
    try:
        return pickle.dumps((function(marker, *arguments), None))
    except Exception as error:
        error.add_note(f"In a worker:\n{traceback.format_exc()}")
        return pickle.dumps((None, error))
    finally:
        marker.end()
