"""Read a staged store back."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.pipeline.run import Run
from packline.pipeline.staging import StagedStore
from packline.pipeline.verify import verify_store
from packline.tasks.policy import UNCACHED


@task(task_run_name="verify {store.name}", **UNCACHED)
@translate_os_errors()
def verify(run: Run, store: StagedStore, records: int) -> StagedStore:
    return verify_store(run, store, records)
