"""Find what a repair has to remake, and where the source has it."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.repair import plan_repair
from packline.pipeline.run import Job
from packline.tasks.policy import UNCACHED


@task(task_run_name="diagnose", **UNCACHED)
@translate_os_errors()
def diagnose(job: Job, names: list[str], indices: list[int], source: str | None) -> None:
    job.begin("diagnose")
    for name, store in job.published().items():
        if name in names:
            job.destination.fetched(store)
    plan_repair(job, names, indices, source)
