"""The report of `audit`, in lines for the terminal and for a run's page."""

import shlex
from collections.abc import Callable, Iterator

from packline.core.messages import format_count
from packline.report.model import Report

_MOST_LINES = 5


def summarize_audit(report: Report, shorten: Callable[[str], str]) -> Iterator[str]:
    yield (
        f"Audited {format_count(report['pictures'], 'picture')} with {report['model']}: "
        f"{report['embedded']:,} embedded on {report['device']}, in {report['seconds']:.1f} s."
    )
    lines = {
        "Likely copies": [(" and ".join(map(str, one["sources"])), one) for one in report["copies"]],
        "Likely wrong labels": [
            (f"{one['source']} is {one['class']}, and looks like {one['suggested']}", one)
            for one in report["labels"]
        ],
        "Least like any other": [(str(one["source"]), one) for one in report["outliers"]],
    }
    for title, found in lines.items():
        yield f"{title}: {len(found):,} listed."
        yield from (f"  {one['score']:.2f} {line}" for line, one in found[:_MOST_LINES])
    yield from (f"Warning: {warning}" for warning in report["warnings"])
    yield f"Nothing was removed. Look at them with: packline view {shlex.quote(shorten(report['output']))}"
