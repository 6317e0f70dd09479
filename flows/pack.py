"""The pack flow. `python flows/pack.py` takes what `packline pack` takes."""

if __name__ == "__main__":
    # Before Prefect loads, so that `--help` and mistakes are answered at once.
    from packline.cli import pack_script

    raise SystemExit(pack_script())

from typing import Any

from prefect import flow, get_run_logger

from packline.flows.building import build
from packline.flows.running import failing_with_reason, running
from packline.packing.job import output_of
from packline.recipe.loading import load_request
from packline.recipe.resolving import resolve
from packline.report import Report
from packline.tasks.discover import discover
from packline.tasks.publish import publish
from packline.tasks.scan import scan
from packline.tasks.split import split
from packline.wording import printable


@flow(name="pack")
@failing_with_reason
def pack(
    recipe: str | None = None,
    source: str | None = None,
    output: str | None = None,
    overrides: dict[str, Any] | None = None,
    overwrite: bool = False,
) -> Report:
    """Pack images into verified training stores.

    Args:
        recipe: A YAML file, or the name of a recipe that ships with packline.
        source: Where the images are. Overrides the recipe's source.path.
        output: The folder to write. Overrides the recipe's output.path.
        overrides: Recipe keys and their values, such as {"resize.size": 128}.
        overwrite: Replace stores that were packed with other settings, or that would lose most records.
    """
    settings = resolve(load_request(recipe, source, output, overrides))
    get_run_logger().info("Source: %s (%s)", printable(str(settings.source.path)), settings.source.kind)
    with running(output_of(settings), settings.run) as job:
        job.recipe, job.overwrite = settings, overwrite
        listing = discover(job)
        split(job, listing)
        build(job)  # resize, serialize, verify
        publish(job)
        return scan(job)
