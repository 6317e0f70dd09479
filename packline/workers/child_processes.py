"""Child processes that never outlive their parent, even one that gets SIGKILL.

The parent starts the child with `spawn`, and the child calls `die_with_parent` first thing.
"""

import functools
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

_PARENT_VARIABLE = "PACKLINE_PARENT_PID"
_PR_SET_PDEATHSIG = 1


def spawn(args: Sequence[str | os.PathLike[str]], **popen_kwargs: Any) -> "subprocess.Popen[Any]":
    """Start a child as `subprocess.Popen` does, from any thread.

    The child gets its own session, so a terminal's Ctrl-C reaches only the parent.
    """
    inherited = popen_kwargs.pop("env", None)
    env = {**(os.environ if inherited is None else inherited), _PARENT_VARIABLE: str(os.getpid())}
    replies: queue.SimpleQueue[subprocess.Popen[Any] | BaseException] = queue.SimpleQueue()

    def launch() -> None:
        try:
            replies.put(subprocess.Popen(args, env=env, **{"start_new_session": True, **popen_kwargs}))
        except BaseException as error:
            replies.put(error)

    _launches(os.getpid()).put(launch)
    reply = replies.get()
    if isinstance(reply, BaseException):
        raise reply
    return reply


def die_with_parent(signal_number: int = signal.SIGKILL) -> None:
    """Have this process sent a signal when its parent ends.

    A child that must clean up names a signal that it handles in place of SIGKILL.
    """
    # The parent may be gone already, so only its own word says who it was.
    parent = int(os.environ.pop(_PARENT_VARIABLE, os.getppid()))
    if not _ask_kernel(signal_number):
        threading.Thread(target=_watch, args=(parent, signal_number), name="lifeline", daemon=True).start()
    elif os.getppid() != parent:
        os.kill(os.getpid(), signal_number)


@functools.cache
def _launches(pid: int) -> queue.SimpleQueue[Callable[[], None]]:
    """The queue of a thread that lasts as long as process `pid`; a fork gets a new one.

    Linux signals a child when the *thread* that started it ends, not the process.
    """
    launches: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()

    def launch_forever() -> None:
        while True:
            launches.get()()

    threading.Thread(target=launch_forever, name="lifeline", daemon=True).start()
    return launches


def _ask_kernel(signal_number: int) -> bool:
    """Unlike a watching thread, this works while the process is stuck in C with the GIL held."""
    if sys.platform != "linux":
        return False
    import ctypes

    arguments = (ctypes.c_ulong(value) for value in (signal_number, 0, 0, 0))
    return bool(ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, *arguments) == 0)


def _watch(parent: int, signal_number: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.kill(os.getpid(), signal_number)
