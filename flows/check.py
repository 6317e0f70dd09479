"""The check flow, for periodic audits."""

from prefect import flow

from packline.flows.repair import repair_output
from packline.flows.running import failing_with_reason
from packline.recipe.resolving import full_path
from packline.report import Report, failure
from packline.tasks.scan import audit


@flow(name="check")
@failing_with_reason
def check(output: str = "packed/coco", deep: bool = False, repair: bool = False) -> Report:
    """Verify every record of an output, and repair it if asked.

    Args:
        output: A folder that packline wrote, or a store that anyone wrote.
        deep: Decode every record, besides checking its checksum.
        repair: Remake what is missing or damaged, from the source.
    """
    report = audit(full_path(output), deep)
    if report["ok"]:
        return report
    if not repair:
        raise failure(report)
    return repair_output(full_path(output), [], [], None)
