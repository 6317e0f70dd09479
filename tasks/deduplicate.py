"""Find the copies that a store should leave out."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.deduplicate import restage_without_duplicates
from packline.pipeline.run import Run
from packline.pipeline.stage_results import BuildResult
from packline.pipeline.staging import StagedStore
from packline.tasks.policy import UNCACHED


# Not retried, since it begins stores again.
@task(task_run_name="deduplicate", **{**UNCACHED, "retries": 0})
@translate_os_errors()
def deduplicate(run: Run, built: BuildResult) -> tuple[BuildResult, list[StagedStore]]:
    return restage_without_duplicates(run, built)
