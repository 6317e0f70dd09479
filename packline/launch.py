"""Run a flow from a program. Mistakes are found first, since loading Prefect takes seconds."""

import json
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from types import FunctionType
from typing import Any

from packline.core.errors import UsageError
from packline.core.os_errors import translate_os_errors
from packline.core.recipe.loading import as_overrides, load_recipe, load_request
from packline.flows.pasted_paths import trim_pasted_paths
from packline.pipeline.resize.early_start import start_early_resize
from packline.pipeline.resolve import resolve_pack, resolve_repair_settings
from packline.pipeline.run import PRELOADED_MODULES
from packline.report.model import Report
from packline.server.flow_call import call_flow
from packline.server.quiet import quiet_environment
from packline.sources.dataframes import DataFrame, save_dataframe
from packline.storage.paths import full_path
from packline.workers.fork_server import prestart_fork_server

StrPath = str | os.PathLike[str]


def launch_pack(
    recipe: StrPath | Mapping[str, Any] | None,
    source: StrPath | Sequence[StrPath] | DataFrame | None,
    output: StrPath | None,
    overrides: Mapping[str, Any],
    overwrite: bool,
) -> Report:
    # The flow takes both of these as overrides, which is how the form gives them too.
    if isinstance(recipe, Mapping):
        overrides, recipe = {**as_overrides(recipe), **overrides}, None
    if isinstance(recipe, DataFrame) and source is None:
        recipe, source = None, recipe
    if isinstance(source, DataFrame):
        settings = load_recipe(None if recipe is None else os.fspath(recipe), _plain(overrides))
        output = output or settings.output.path or "packed/table"
        saved = save_dataframe(
            source, full_path(os.fspath(output)), settings.source.options.get("root") or "."
        )
        overrides, source = {**overrides, **saved}, None
    if source is not None and not isinstance(source, str | os.PathLike):
        overrides, source = {**overrides, "source.path": list(source)}, None
    overrides = _plain(overrides)
    paths = {"recipe": recipe, "source": source, "output": output}
    given = {name: "" if path is None else os.fspath(path) for name, path in paths.items()}
    request = trim_pasted_paths({**given, "overrides": overrides})

    def prepare() -> None:
        with translate_os_errors():
            settings = resolve_pack(load_request(**request), overwrite)
        forks = early.enter_context(prestart_fork_server(PRELOADED_MODULES))
        if "prefect" not in sys.modules:
            start_early_resize(forks, settings)

    def start() -> Any:
        from packline.flows.pack import pack

        return pack(**request, overwrite=overwrite, return_state=True)

    with quiet_environment(), ExitStack() as early:
        return call_flow(start, prepare)


def _plain(overrides: Mapping[str, Any]) -> Any:
    """As Prefect can store them: paths become text, and a function its name as a step."""

    def as_text(value: Any) -> str:
        if isinstance(value, os.PathLike):
            return str(os.fspath(value))
        if not isinstance(value, FunctionType):
            raise UsageError(f"A recipe holds only numbers, text and lists, not {str(value)[:60]}.")
        if value.__module__ == "__main__" or not value.__qualname__.isidentifier():
            raise UsageError(
                f"Workers import a step, so put {value.__name__} at the top level of a module of its own."
            )
        return f"{value.__module__}:{value.__qualname__}"

    return json.loads(json.dumps(dict(overrides), default=as_text))


def launch_repair(
    output: str,
    indices: Sequence[int],
    splits: Sequence[str],
    source: str | None,
    recipe: str | None,
    overrides: Mapping[str, Any],
) -> Report:
    from packline.pipeline.destinations import find_repair_destination

    given = {"output": output, "source": source, "recipe": recipe or "", "overrides": overrides}
    request = trim_pasted_paths(given)
    with translate_os_errors():
        settings = resolve_repair_settings(request["recipe"], request["overrides"])
        find_repair_destination(request["output"], splits, request["source"], settings)

    def start() -> Any:
        from packline.flows.repair import repair

        return repair(**request, indices=list(indices), splits=list(splits), return_state=True)

    return call_flow(start)


def launch_audit(output: str, model: str, top: int) -> Report:
    from packline.audit.stages import check_request

    request = trim_pasted_paths({"output": output, "model": model})
    with translate_os_errors():
        check_request(full_path(request["output"]), request["model"], top)

    def start() -> Any:
        from packline.flows.audit import audit

        return audit(**request, top=top, return_state=True)

    with quiet_environment():
        return call_flow(start)
