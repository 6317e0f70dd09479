"""Find what a repair has to remake, and where the source has it."""

from prefect import task

from packline.faults import explained
from packline.packing.job import Job
from packline.packing.repairing import plan_repair
from packline.tasks.policy import UNCACHED


@task(task_run_name="diagnose", **UNCACHED)
@explained()
def diagnose(job: Job, names: list[str], indices: list[int], source: str | None) -> None:
    job.begin("diagnose")
    for name, store in job.published().items():
        if name in names:
            job.destination.fetched(store)
    plan_repair(job, names, indices, source)
