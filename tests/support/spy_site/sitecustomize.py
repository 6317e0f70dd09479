"""Loaded by every Python process that a `Spy` watches. Wraps `render` once it is imported."""

import hashlib
import importlib.machinery
import os
import signal
import sys
import time
from pathlib import Path


def _watched(render):
    folder = Path(os.environ["SPY_FOLDER"])

    def watched(data, *args):
        if data.endswith(b"#crashes"):
            os.kill(os.getpid(), signal.SIGSEGV)
        if data.endswith(b"#hangs"):
            time.sleep(600)
        while data.endswith(b"#waits") and not (folder / "released").exists():
            if sys._getframe(1).f_code.co_name != "resize_ahead":  # no run waits for an early render
                (folder / f"waiting.{os.getpid()}").touch()
            time.sleep(0.02)
        with (folder / "decodes").open("a") as log:
            log.write(hashlib.sha1(data).hexdigest() + "\n")
        return render(data, *args)

    return watched


class _Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "packline.imaging.render":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_wrap(module):
            load(module)
            module.render, load_whole = _watched(module.render), module.load
            # Thumbnails for the report go through `load` too.
            for_tiles = _watched(load_whole)
            module.load = lambda data, settings: (load_whole if settings.sizes else for_tiles)(data, settings)

        spec.loader.exec_module = load_and_wrap
        return spec


def _before(event, arguments):
    if event == "open" and str(arguments[0]).rstrip("'").endswith("-stuck.jpg"):
        time.sleep(600)


sys.addaudithook(_before)
sys.meta_path.insert(0, _Finder)
