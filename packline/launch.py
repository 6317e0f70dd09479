"""Run a flow from a program. Mistakes are found first, since loading Prefect takes seconds."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from packline.core.os_errors import translate_os_errors
from packline.core.recipe.loading import load_request
from packline.flows.pasted_paths import with_paths_trimmed
from packline.pipeline.resolve import repair_settings, resolve
from packline.report.model import Report
from packline.server.flow_call import call_flow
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
    "packline.imaging.parts",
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
    paths = {"recipe": recipe, "source": source, "output": output}
    given = {name: "" if path is None else os.fspath(path) for name, path in paths.items()}
    request = with_paths_trimmed({**given, "overrides": overrides})
    with translate_os_errors():
        run = resolve(load_request(**request)).run
    request["overrides"] = json.loads(json.dumps(request["overrides"], default=os.fspath))
    workers = 0 if run.cluster else min(run.workers or usable_cores(), _MOST_EARLY_WORKERS)
    early = 0 if "prefect" in sys.modules else workers + 1

    def start() -> Any:
        from packline.flows.pack import pack

        return pack(**request, overwrite=overwrite, return_state=True)

    with quiet_environment(), head_start(early, _WORKERS_MODULES):
        return call_flow(start)


def launch_repair(
    output: str,
    indices: Sequence[int],
    splits: Sequence[str],
    source: str | None,
    recipe: str | None,
    overrides: Mapping[str, Any],
) -> Report:
    from packline.pipeline.destinations import destination_to_repair

    given = {"output": output, "source": source, "recipe": recipe or "", "overrides": overrides}
    request = with_paths_trimmed(given)
    with translate_os_errors():
        settings = repair_settings(request["recipe"], request["overrides"])
        destination_to_repair(request["output"], splits, request["source"], settings)

    def start() -> Any:
        from packline.flows.repair import repair

        return repair(**request, indices=list(indices), splits=list(splits), return_state=True)

    return call_flow(start)
