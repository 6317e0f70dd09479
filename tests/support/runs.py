"""What these tests share: sources that fill several chunks, and runs that stop at a chosen picture."""

import hashlib
import os
import signal
from contextlib import contextmanager

from packline.dataset.checks import check_store
from packline.dataset.key_checks import Depth
from packline.dataset.locating import locate
from tests.support.commands import succeeds
from tests.support.forking import Fork, command
from tests.support.processes import all_end, descendants, wait_for
from tests.support.specimens import pack_command, read_output, write_source

# Ten pictures of this length fill a chunk.
LENGTH = 800_000
# One worker goes on with the other chunks while the other is held at a WAITS picture.
TWO_WORKERS = ("--set", "run.workers=2")


def long_source(folder, count=30):
    return write_source(folder, count, LENGTH)


def mark(path, ending):
    """Make a picture act on a watched worker."""
    with path.open("ab") as file:
        file.write(ending)


def sha1s(paths):
    return sorted(hashlib.sha1(path.read_bytes()).hexdigest() for path in paths)


def pack(source, output, form="lmdb", *more):
    return pack_command(source, output, form, "--workers", "1", *map(str, more))


def fresh_contents(source, output, form="lmdb", *more):
    succeeds(*pack(source, output, form, *more))
    return read_output(output)


def verifies(workers, output):
    """What `verify` checks, on workers that are already running."""
    return all(check_store(workers, store, Depth.VERIFY).ok for store in locate(output).stores)


def _reporting(pipe, arguments):
    pipe.send(command(arguments))


@contextmanager
def waiting_run(spy, arguments, is_ready=lambda: True):
    """A run that has come to its WAITS picture and is ready. It is killed at the end."""
    run = Fork(_reporting, arguments)
    try:
        wait_for(lambda: spy.waiting_workers() and is_ready())
        yield run
    finally:
        if run.process.is_alive():
            workers = descendants(run.process.pid)
            os.kill(run.process.pid, signal.SIGKILL)
            run.process.join()
            all_end(workers)


def cached_results(output, task):
    return sorted(output.glob(f".work/stages/*/cache/{task}-*"))
