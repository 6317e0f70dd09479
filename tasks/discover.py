"""List the source."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.core.recipe.model import ResolvedRecipe
from packline.pipeline.discover import list_source
from packline.pipeline.run import Run
from packline.sources.listing import Listing
from packline.tasks.policy import UNCACHED


@task(task_run_name="discover", **UNCACHED)
@translate_os_errors()
def discover(run: Run, recipe: ResolvedRecipe) -> tuple[ResolvedRecipe, Listing]:
    return list_source.discover(run, recipe)
