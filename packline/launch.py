"""Run a flow from a program. Mistakes are found first, since loading Prefect takes seconds."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from packline.core.os_errors import translate_os_errors
from packline.core.recipe.loading import load_request
from packline.pipeline.resolve import resolve
from packline.report.model import Report
from packline.server.connection import connected
from packline.server.prefect_internals import result_of
from packline.server.quiet import quiet_environment
from packline.workers.cores import usable_cores
from packline.workers.pool import head_start

StrPath = str | os.PathLike[str]

# These, and one more to be the writer, start while Prefect loads. A small pack has no use for others.
_MOST_EARLY_WORKERS = 8
_WORKERS_MODULES = (
    "packline.pipeline.resize",
    "packline.pipeline.serialize",
    "packline.dataset.key_checks",
    "packline.imaging.render",
    "packline.report.summaries",
    "packline.dataset.duplicates.search",
)


def launch_pack(
    recipe: StrPath | None,
    source: StrPath | None,
    output: StrPath | None,
    overrides: Mapping[str, Any],
    overwrite: bool,
) -> Report:
    paths = ["" if path is None else os.fspath(path) for path in (recipe, source, output)]
    with translate_os_errors():
        run = resolve(load_request(paths[0], paths[1], paths[2], overrides)).run
    plain_overrides = json.loads(json.dumps(dict(overrides), default=os.fspath))
    workers = 0 if run.cluster else min(run.workers or usable_cores(), _MOST_EARLY_WORKERS)
    early = 0 if "prefect" in sys.modules else workers + 1
    with quiet_environment(), head_start(early, _WORKERS_MODULES), connected():
        from packline.flows.pack import pack

        return _report_of(pack(paths[0], paths[1], paths[2], plain_overrides, overwrite, return_state=True))


def launch_repair(output: str, indices: Sequence[int], splits: Sequence[str], source: str | None) -> Report:
    from packline.pipeline.destinations import destination_to_repair

    with translate_os_errors():
        destination_to_repair(output, splits, source)
    with connected():
        from packline.flows.repair import repair

        return _report_of(repair(output, list(indices), list(splits), source, return_state=True))


def _report_of(state: Any) -> Report:
    outcome: Report | BaseException = result_of(state)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
