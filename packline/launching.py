"""Run a flow from a program. Mistakes are found first, since loading Prefect takes seconds."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from packline.faults import explained
from packline.recipe.loading import load_request
from packline.recipe.resolving import resolve
from packline.report import Report
from packline.service.connection import connected

StrPath = str | os.PathLike[str]


def launch_pack(
    recipe: StrPath | None,
    source: StrPath | None,
    output: StrPath | None,
    overrides: Mapping[str, Any],
    overwrite: bool,
) -> Report:
    paths = ["" if path is None else os.fspath(path) for path in (recipe, source, output)]
    with explained():
        resolve(load_request(paths[0], paths[1], paths[2], overrides))
    plain_overrides = json.loads(json.dumps(dict(overrides), default=os.fspath))
    with connected():
        from packline.flows.pack import pack

        return _report_of(pack(paths[0], paths[1], paths[2], plain_overrides, overwrite, return_state=True))


def launch_repair(output: str, indices: Sequence[int], splits: Sequence[str], source: str | None) -> Report:
    from packline.packing.destinations import destination_to_repair

    with explained():
        destination_to_repair(output, splits, source)
    with connected():
        from packline.flows.repair import repair

        return _report_of(repair(output, list(indices), list(splits), source, return_state=True))


def _report_of(state: Any) -> Report:
    outcome: Report | BaseException = state.result(raise_on_failure=False)
    if isinstance(outcome, BaseException):
        raise outcome
    return outcome
