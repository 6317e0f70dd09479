"""Find what a repair has to remake, and where the source has it."""

from prefect import task

from packline.core.os_errors import translate_os_errors
from packline.core.steps import StepCode
from packline.pipeline.repair import plan_repair
from packline.pipeline.run import Run
from packline.pipeline.stage_results import Plan
from packline.tasks.policy import UNCACHED


@task(task_run_name="diagnose", **UNCACHED)
@translate_os_errors()
def diagnose(
    run: Run, names: list[str], indices: list[int], source: str | None, code: tuple[StepCode, ...]
) -> Plan:
    return plan_repair(run, names, indices, source, code)
