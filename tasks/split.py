"""Decide what goes in each store, and which stores need building."""

from prefect import task

from packline.faults import explained
from packline.packing.deduplicating import drop_as_before
from packline.packing.job import Job
from packline.packing.listing import Listing
from packline.packing.planning import plan_pack
from packline.tasks.policy import UNCACHED


@task(task_run_name="split", **UNCACHED)
@explained()
def split(job: Job, listing: Listing) -> None:
    assert job.recipe
    job.begin("split")
    plan_pack(job, job.recipe, listing)
    drop_as_before(job)
