"""Loaded by each process of `benchmarks.simulation`: a worker sleeps for each photo, and hands over real bytes."""

import dataclasses
import os
import sys
import time
from typing import Any

if "packline.workers.child" in sys.orig_argv:
    sys.path.append(sys.orig_argv[4])
    from packline.imaging import render

    _real, _first = render.render, list[Any]()

    def _slept(data: bytes, settings: Any) -> Any:
        started = time.time()
        _first[:] = _first or [_real(data, settings)]
        time.sleep(max(0, started + float(os.environ["SIMULATED_SECONDS"]) - time.time()))
        with open(f"{os.environ['SIMULATED_LOG']}/{os.getpid()}", "a") as log:
            log.write(f"{started} {time.time()}\n")
        return dataclasses.replace(_first[0], thumbnail=os.urandom(len(_first[0].thumbnail)))

    render.render = _slept
