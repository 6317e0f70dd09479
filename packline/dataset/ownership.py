"""packline replaces only what it wrote itself."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from packline.core.errors import UsageError
from packline.core.own_files import MANIFEST, PAGE, PAGE_START, REPORT, REPORT_START, begins_with
from packline.dataset.manifest import is_manifest
from packline.dataset.output_folder import OutputFolder

_RECOGNISERS: dict[str, Callable[[Path], bool]] = {
    MANIFEST: is_manifest,
    REPORT: partial(begins_with, start=REPORT_START),
    PAGE: partial(begins_with, start=PAGE_START),
}


def name_taken_error(path: os.PathLike[str]) -> UsageError:
    return UsageError(
        f"{path} exists and packline did not write it, so even --overwrite leaves it: "
        "move it, or choose another output."
    )


def check_names(output: OutputFolder) -> None:
    if os.path.lexists(output.home) and not output.home.is_dir():
        raise UsageError(f"{output.home} is a file: choose a folder for the output.")
    for name, is_ours in _RECOGNISERS.items():
        if os.path.lexists(output.home / name) and not is_ours(output.home / name):
            raise name_taken_error(output.home / name)
    sidecar = not output.single and output.path.name and OutputFolder(output.path, single=True).home
    if sidecar and os.path.lexists(sidecar):
        raise UsageError(f"{output.path} is a store of its own: set output.single, or choose another output.")
