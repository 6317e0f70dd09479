"""The repair flow."""

from typing import Any

from prefect import flow

from packline.core.recipe.loading import load_recipe
from packline.core.recipe.model import RunSettings
from packline.core.steps import StepCode
from packline.flows.build import build
from packline.flows.lifecycle import fail_with_reason, open_flow_run, sanitize_parameters
from packline.pipeline.destinations import find_repair_destination
from packline.pipeline.resolve import find_step_code, resolve_repair_settings
from packline.report.model import Report
from packline.tasks.stages import diagnose, publish, scan


def repair_output(
    output: str,
    indices: list[int],
    splits: list[str],
    source: str | None,
    settings: RunSettings,
    code: tuple[StepCode, ...] = (),
) -> Report:
    destination, names = find_repair_destination(output, splits, source, settings)
    with open_flow_run(destination, settings) as run:
        plan = diagnose(run, names, indices, source, code)
        built = build(run, plan)  # resize, serialize, verify
        published = publish(run, built)
        return scan(run, published)


@sanitize_parameters
@flow(name="repair")
@fail_with_reason
def repair(
    output: str,
    indices: list[int] | None = None,
    splits: list[str] | None = None,
    source: str | None = None,
    recipe: str = "",
    overrides: dict[str, Any] = {},  # noqa: B006  (only read)
) -> Report:
    """Remake the records that are missing, damaged or named, from the source.

    Args:
        output: A folder that packline wrote.
        indices: Records to remake in each split even if they are whole.
        splits: The splits to repair. All, if empty.
        source: Where the source is now, if it has moved.
        recipe: A recipe whose run section and steps apply. The rest comes from the output itself.
        overrides: Keys of the run section and their values, such as {"run.workers": 4}.
    """
    settings, code = resolve_repair_settings(recipe, overrides), find_step_code(load_recipe(recipe, {}))
    return repair_output(output, indices or [], splits or [], source, settings, code)
