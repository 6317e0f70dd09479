"""Decide what goes in each store, and which stores need building."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.core.recipe.model import ResolvedRecipe
from packline.pipeline.run import Run
from packline.pipeline.split.plan import plan_pack
from packline.pipeline.stage_results import Plan
from packline.sources.listing import Listing
from packline.tasks.policy import UNCACHED


@task(task_run_name="split", **UNCACHED)
@translate_os_errors()
def split(run: Run, recipe: ResolvedRecipe, listing: Listing, overwrite: bool) -> Plan:
    return plan_pack(run, recipe, listing, overwrite)
