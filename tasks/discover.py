"""List the source."""

from prefect import task

from packline.faults import explained
from packline.packing.job import Job
from packline.packing.listing import Listing
from packline.tasks.policy import UNCACHED


@task(task_run_name="discover", **UNCACHED)
@explained()
def discover(job: Job) -> Listing:
    assert job.recipe
    job.begin("discover")
    job.scan_early()
    return job.list_source(job.recipe, "source")
