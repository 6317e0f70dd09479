"""Decide what goes in each store, and which stores need building."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.deduplicate import drop_as_before
from packline.pipeline.plan import plan_pack
from packline.pipeline.run import Job
from packline.sources.listing import Listing
from packline.tasks.policy import UNCACHED


@task(task_run_name="split", **UNCACHED)
@translate_os_errors()
def split(job: Job, listing: Listing) -> None:
    assert job.recipe
    job.begin("split")
    plan_pack(job, job.recipe, listing)
    drop_as_before(job)
