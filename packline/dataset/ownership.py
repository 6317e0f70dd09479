"""packline replaces only what it wrote itself."""

import os

from packline.core.errors import UsageError
from packline.dataset.manifest import MANIFEST, is_manifest
from packline.dataset.output_folder import OutputFolder
from packline.report import PAGE, is_page
from packline.report.model import REPORT, is_report


def name_taken(path: os.PathLike[str]) -> UsageError:
    return UsageError(
        f"{path} exists and packline did not write it, so even --overwrite leaves it: "
        "move it, or choose another output."
    )


def check_names(output: OutputFolder) -> None:
    if os.path.lexists(output.home) and not output.home.is_dir():
        raise UsageError(f"{output.home} is a file: choose a folder for the output.")
    for name, is_ours in ((MANIFEST, is_manifest), (REPORT, is_report), (PAGE, is_page)):
        if os.path.lexists(output.home / name) and not is_ours(output.home / name):
            raise name_taken(output.home / name)
    if (
        not output.single
        and output.path.name
        and os.path.lexists(OutputFolder(output.path, single=True).home)
    ):
        raise UsageError(f"{output.path} is a store of its own: set output.single, or choose another output.")
