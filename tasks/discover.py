"""List the source."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.pipeline.discover.list_source import discover_source
from packline.pipeline.run import Run
from packline.sources.listing import Listing
from packline.tasks.policy import UNCACHED


@task(task_run_name="discover", **UNCACHED)
@translate_os_errors()
def discover(
    run: Run, request: Recipe, recipe: ResolvedRecipe, overwrite: bool
) -> tuple[ResolvedRecipe, Listing]:
    return discover_source(run, request, recipe, overwrite)
