"""The names of the files that packline writes beside its stores, and how each of them begins."""

import os
import re
from pathlib import Path

MANIFEST, REPORT, PAGE = "manifest.json", "report.json", "report.html"
# With `output.single`, they go in a folder that is named after the store, with this suffix.
SIDECAR = ".packline"

MANIFEST_START = re.compile(rb'\s*\{\s*"packline"\s*:')
REPORT_START = re.compile(rb'\s*\{\s*"ok"\s*:\s*(true|false)\s*,\s*"output"\s*:')
PAGE_START = re.compile(rb'.{0,256}<meta name="generator" content="packline">', re.DOTALL)


def find_own_file(output: str, name: str) -> str:
    """Where a finished run has left one of these files. `output` is a path or a URL."""
    beside = f"{output}{SIDECAR}/{name}"
    return beside if os.path.exists(beside) else f"{output}/{name}"


def begins_with(path: Path, start: re.Pattern[bytes]) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return bool(start.match(file.read(512)))
