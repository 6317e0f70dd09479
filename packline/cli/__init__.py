"""The `packline` command."""

import atexit
import gc
import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    # Prefect is a million objects and no garbage. Searching them while they load, and at exit, takes a second.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from packline.cli.running import run

    return run(list(sys.argv[1:] if arguments is None else arguments))
