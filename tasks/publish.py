"""Give the verified stores their final names."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.publish import publish_stores
from packline.pipeline.run import Run
from packline.pipeline.stage_results import BuildResult, PublishResult
from packline.tasks.policy import UNCACHED


# Not retried: publishing that stopped halfway is finished by the next run, which looks at what is there first.
@task(task_run_name="publish", **{**UNCACHED, "retries": 0})
@translate_os_errors()
def publish(run: Run, built: BuildResult) -> PublishResult:
    return publish_stores(run, built)
