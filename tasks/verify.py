"""Read a staged store back."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.run import Job
from packline.pipeline.scan import verify_stage
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import UNCACHED


@task(task_run_name="verify {stage.name}", **UNCACHED)
@translate_os_errors()
def verify(job: Job, stage: StagedStore, records: int) -> None:
    job.begin(f"verify {stage.name}", records)
    verify_stage(job, stage, records)
