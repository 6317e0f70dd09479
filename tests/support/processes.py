"""Watching real processes from outside."""

import os
import socket
import subprocess
import time


def prefect_free_env(home, **extra):
    """This environment with no Prefect server in it, and `home` as Prefect's home."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    return env | {"PREFECT_HOME": str(home)} | extra


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def parents():
    """The parent of each living process."""
    table = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,stat="], text=True)
    rows = map(str.split, table.splitlines())
    return {int(pid): int(parent) for pid, parent, state in rows if not state.startswith("Z")}


def descendants(pid):
    table = parents()
    found = {pid}
    while more := {child for child, parent in table.items() if parent in found} - found:
        found |= more
    return found - {pid}


def wait_for(condition, seconds=120):
    """Return `condition()` once it is true. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return result


def all_end(pids):
    return wait_for(lambda: not pids & parents().keys(), 30)


def kill_and_outwait(process):
    """Its workers end a moment after it does, and until then they can still decode."""
    workers = descendants(process.pid)
    process.kill()
    process.communicate()
    all_end(workers)
