"""The workers' side: load the modules, fork, and run calls until the pipe closes."""

import gc
import importlib
import mmap
import os
import pickle
import resource
import signal
import sys
import traceback
from multiprocessing.connection import Connection

from packline.workers.child_processes import die_with_parent
from packline.workers.crash_marker import MARK, CrashMarker
from packline.workers.fork_server import serve_forks


def main(requests: str, *modules: str) -> None:
    die_with_parent()
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # albumentations would load torch for transforms that no worker uses, at 2 s and 200 MB each.
    sys.modules["albumentations.pytorch"] = None  # type: ignore[assignment]
    # A chunk's rows are many objects and no garbage.
    gc.set_threshold(20_000)
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # or each fork's collector would copy all that is loaded
    pipe, mark, log = serve_forks(int(requests))
    die_with_parent()
    for stream in (sys.stdout, sys.stderr):
        os.dup2(log, stream.fileno())
    for descriptor in (pipe, mark, log):  # a program that a step starts must not keep the pipe open
        os.set_inheritable(descriptor, False)
    _serve(Connection(pipe), mmap.mmap(mark, MARK.size))


def _serve(pipe: Connection, mark: mmap.mmap) -> None:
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
