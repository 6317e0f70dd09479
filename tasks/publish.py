"""Give the verified stores their final names."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.run import Job
from packline.pipeline.scan import publish_stages
from packline.tasks.policy import UNCACHED


# Not retried: publishing that stopped halfway is finished by the next run, which looks at what is there first.
@task(task_run_name="publish", **{**UNCACHED, "retries": 0})
@translate_os_errors()
def publish(job: Job) -> None:
    job.begin("publish")
    publish_stages(job)
