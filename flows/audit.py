"""The audit flow."""

from typing import Any

from prefect import flow
from prefect.utilities.annotations import opaque

from packline.audit import DEFAULT_MODEL, DEFAULT_TOP
from packline.audit.stages import check_request, open_audit
from packline.flows.lifecycle import fail_with_reason, sanitize_parameters
from packline.flows.run_artifacts import current_reporter
from packline.report.model import Report
from packline.storage.paths import full_path
from packline.tasks.audit import embed, list_pictures, rank


@sanitize_parameters
@flow(name="audit")
@fail_with_reason
def audit(output: str = "packed/coco", model: str = DEFAULT_MODEL, top: int = DEFAULT_TOP) -> Report:
    """Rank an output's likely copies, likely wrong labels and outliers. Nothing is removed.

    Args:
        output: A folder that packline wrote, or a store that another tool wrote.
        model: A timm model on the Hugging Face Hub, or a folder that holds one.
        top: The most to list of each kind.
    """
    current_reporter().set_output(output := full_path(output))
    check_request(output, model, top)
    with open_audit(output, model) as opened:
        # Without `opaque`, Prefect searches the model for futures on every call.
        argument: Any = opaque(opened)
        for chunk in list_pictures(argument):
            embed(argument, chunk)
        return rank(argument, top)
