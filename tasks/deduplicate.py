"""Find the copies that a store should leave out."""

from prefect import task

from packline.core.os_errors import explained
from packline.pipeline.deduplicate import stages_to_rebuild
from packline.pipeline.run import Job
from packline.pipeline.staging import Stage
from packline.tasks.policy import UNCACHED


# Not retried, since it begins stages.
@task(task_run_name="deduplicate", **{**UNCACHED, "retries": 0})
@explained()
def deduplicate(job: Job) -> list[Stage]:
    return stages_to_rebuild(job)
