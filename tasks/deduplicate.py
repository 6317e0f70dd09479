"""Find the copies that a store should leave out."""

from prefect import task

from packline.faults import explained
from packline.packing.deduplicating import stages_to_rebuild
from packline.packing.job import Job
from packline.packing.stage import Stage
from packline.tasks.policy import UNCACHED


# Not retried, since it begins stages.
@task(task_run_name="deduplicate", **{**UNCACHED, "retries": 0})
@explained()
def deduplicate(job: Job) -> list[Stage]:
    return stages_to_rebuild(job)
