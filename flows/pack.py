"""The pack flow. `python flows/pack.py` takes what `packline pack` takes."""

if __name__ == "__main__":
    import runpy

    # As a script, this file only starts the command, which exits. So `--help` and mistakes never wait for Prefect.
    runpy.run_module("packline.cli.pack_script", run_name="__main__")

from typing import Any

from prefect import flow, get_run_logger

from packline.core.recipe.loading import load_request
from packline.flows.artifact_text import sanitize_text
from packline.flows.build import build
from packline.flows.lifecycle import fail_with_reason, open_flow_run, sanitize_parameters
from packline.pipeline.destinations import open_destination
from packline.pipeline.resolve import resolve_pack
from packline.report.model import Report
from packline.storage.paths import full_path
from packline.tasks.stages import discover, publish, scan, split


# No parameter is optional with None: a schedule made in the UI would set it to None, and so drop the recipe.
@sanitize_parameters
@flow(name="pack")
@fail_with_reason
def pack(
    recipe: str = "",
    source: str = "",
    output: str = "",
    overrides: dict[str, Any] = {},  # noqa: B006  (only read)
    overwrite: bool = False,
) -> Report:
    """Pack images into verified training stores.

    Args:
        recipe: A YAML file, or the name of a recipe that ships with packline. It may be empty.
        source: Where the images are. Overrides the recipe's source.path.
        output: The folder to write. Overrides the recipe's output.path. The default is packed/ and the source's name.
        overrides: Recipe keys and their values, such as {"resize.size": 256, "split.valid": 0.1,
            "output.format": "webdataset", "filter.min_size": 64, "split.duplicates": "drop"}.
        overwrite: Replace stores that were packed with other settings, or that would lose most records.
    """
    settings = resolve_pack(load_request(recipe, source, output, overrides), overwrite)
    get_run_logger().info("Source: %s (%s)", sanitize_text(settings.source.path), settings.source.kind)
    with open_flow_run(open_destination(settings), settings.run, settings.source.path) as run:
        if recipe and full_path(recipe) != settings.source.path:
            run.progress.note(f"Recipe: {recipe}")
        settings, listing = discover(run, settings)
        plan = split(run, settings, listing, overwrite)
        built = build(run, plan)  # resize, serialize, verify
        published = publish(run, built)
        return scan(run, published)
