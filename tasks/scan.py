"""Look for every key that a store should have."""

from prefect import task

from packline.checking.outputs import check_output
from packline.checking.stores import Depth
from packline.faults import explained
from packline.packing.finishing import scan_published
from packline.packing.job import Job
from packline.report import Report
from packline.tasks.policy import UNCACHED


@task(task_run_name="scan", **UNCACHED)
@explained()
def scan(job: Job) -> Report:
    return scan_published(job)


@task(task_run_name="verify", **UNCACHED)
def audit(output: str, deep: bool) -> Report:
    return check_output(output, Depth.DEEP if deep else Depth.VERIFY)
