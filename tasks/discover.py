"""List the source."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.run import Job
from packline.sources.listing import Listing
from packline.tasks.policy import UNCACHED


@task(task_run_name="discover", **UNCACHED)
@translate_os_errors()
def discover(job: Job) -> Listing:
    assert job.recipe
    job.begin("discover")
    job.scan_early()
    return job.list_source(job.recipe, "source")
