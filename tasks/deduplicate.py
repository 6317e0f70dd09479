"""Find the copies that a store should leave out."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.deduplicate import stages_to_rebuild
from packline.pipeline.run import Job
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import UNCACHED


# Not retried, since it begins stages.
@task(task_run_name="deduplicate", **{**UNCACHED, "retries": 0})
@translate_os_errors()
def deduplicate(job: Job) -> list[StagedStore]:
    return stages_to_rebuild(job)
