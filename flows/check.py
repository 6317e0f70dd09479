"""The check flow, to verify an output on a schedule."""

from prefect import flow

from packline.core.recipe.model import RunSettings
from packline.flows.lifecycle import fail_with_reason, sanitize_parameters
from packline.flows.repair import repair_output
from packline.flows.run_artifacts import current_reporter
from packline.report.model import Report, make_failure
from packline.storage.paths import full_path
from packline.tasks.stages import verify_published


@sanitize_parameters
@flow(name="check")
@fail_with_reason
def check(output: str = "packed/coco", deep: bool = False, repair: bool = False, source: str = "") -> Report:
    """Verify every record of an output, and repair it if asked.

    Args:
        output: A folder that packline wrote, or a store that another tool wrote.
        deep: Decode every record, besides checking its checksum.
        repair: Remake what is missing or damaged, from the source.
        source: For a repair, where the source is now, if it has moved.
    """
    output, reporter = full_path(output), current_reporter()
    reporter.set_output(output)
    report = verify_published(output, deep)
    if report["ok"]:
        return report
    if not repair:
        raise make_failure(report)
    reporter.list_faults(report)
    return repair_output(output, [], [], source or None, RunSettings())
