"""Look for every key that a store should have."""

from prefect import task

from packline.commands.check import check_output, update_page_verdict
from packline.core.os_errors import translate_os_errors
from packline.dataset.key_checks import Depth
from packline.pipeline.run import Run
from packline.pipeline.scan.published_stores import scan_published
from packline.pipeline.stage_results import PublishResult
from packline.report.model import Report
from packline.tasks.policy import UNCACHED


@task(task_run_name="scan", **UNCACHED)
@translate_os_errors()
def scan(run: Run, published: PublishResult) -> Report:
    return scan_published(run, published)


@task(task_run_name="verify", **UNCACHED)
def audit(output: str, deep: bool) -> Report:
    report = check_output(output, Depth.DEEP if deep else Depth.VERIFY)
    update_page_verdict(report)
    return report
