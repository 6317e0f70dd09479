"""Read a staged store back."""

from prefect import task

from packline.core.os_errors import explained
from packline.pipeline.run import Job
from packline.pipeline.scan import verify_stage
from packline.pipeline.staging import Stage
from packline.tasks.policy import UNCACHED


@task(task_run_name="verify {stage.name}", **UNCACHED)
@explained()
def verify(job: Job, stage: Stage, records: int) -> None:
    job.begin(f"verify {stage.name}", records)
    verify_stage(job, stage, records)
