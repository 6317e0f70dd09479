"""Read a staged store back."""

from prefect import task

from packline.faults import explained
from packline.packing.finishing import verify_stage
from packline.packing.job import Job
from packline.packing.stage import Stage
from packline.tasks.policy import UNCACHED


@task(task_run_name="verify {stage.name}", **UNCACHED)
@explained()
def verify(job: Job, stage: Stage, records: int) -> None:
    job.begin(f"verify {stage.name}", records)
    verify_stage(job, stage, records)
