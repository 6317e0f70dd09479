"""The repair flow."""

from typing import Any

from prefect import flow

from packline.core.recipe.loading import load_recipe
from packline.core.recipe.model import RunSettings
from packline.core.steps import StepCode
from packline.flows.build import build
from packline.flows.lifecycle import failing_with_reason, opened, recorded_as_text
from packline.pipeline.destinations import destination_to_repair
from packline.pipeline.resolve import code_of, repair_settings
from packline.report.model import Report
from packline.tasks.diagnose import diagnose
from packline.tasks.publish import publish
from packline.tasks.scan import scan


def repair_output(
    output: str,
    indices: list[int],
    splits: list[str],
    source: str | None,
    settings: RunSettings,
    code: tuple[StepCode, ...] = (),
) -> Report:
    destination, names = destination_to_repair(output, splits, source, settings)
    with opened(destination, settings) as run:
        plan = diagnose(run, names, indices, source, code)
        built = build(run, plan)  # resize, serialize, verify
        published = publish(run, built)
        return scan(run, published)


@recorded_as_text
@flow(name="repair")
@failing_with_reason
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
    settings, code = repair_settings(recipe, overrides), code_of(load_recipe(recipe, {}))
    return repair_output(output, indices or [], splits or [], source, settings, code)
