"""Loaded by each process of `benchmarks.simulation`: a worker sleeps for each photo, and hands over real bytes."""

import dataclasses
import os
import sys
import time
from collections.abc import Callable
from typing import Any

if "packline.workers.child" in sys.orig_argv:
    sys.path.append(sys.orig_argv[4])
    from packline.imaging import render
    from packline.pipeline.resize import worker as resize

    _real, _first = render.render, list[Any]()

    def _logged(kind: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def logged(*arguments: Any) -> Any:
            started, result = time.time(), function(*arguments)
            with open(f"{os.environ['SIMULATED_LOG']}/{os.getpid()}.{kind}", "a") as log:
                log.write(f"{started} {time.time()}\n")
            return result

        return logged

    def _slept(data: bytes, settings: Any) -> Any:
        started = time.time()
        _first[:] = _first or [_real(data, settings)]
        time.sleep(max(0, started + float(os.environ["SIMULATED_SECONDS"]) - time.time()))
        return dataclasses.replace(_first[0], thumbnail=os.urandom(len(_first[0].thumbnail)))

    render.render = _logged("photos", _slept)
    resize.resize_piece = _logged("pieces", resize.resize_piece)
