"""What decoding found in the pictures, as a report gives it."""

import itertools
import json
from collections import Counter
from collections.abc import Iterator, Sequence

from packline.core.findings import EXPOSURE_FINDINGS, Finding
from packline.dataset.index import Index
from packline.report.model import MOST_EXAMPLES, Report

_WARNINGS = {
    Finding.DARK: (
        "Deep images use so little of their range that they are nearly black",
        "set image.range to the values that should become 0 and 255, such as [0, 4095]",
    ),
    Finding.PROFILE_UNUSABLE: (
        "Images have a colour profile that cannot be used, and are taken for sRGB",
        "check their colours",
    ),
}


def count_finding(finding: Finding, flags: Counter[int]) -> int:
    return sum(count for own, count in flags.items() if own & finding)


def name_findings(flags: int) -> list[str]:
    return [name.replace("_", " ") for name, finding in EXPOSURE_FINDINGS.items() if flags & finding]


def list_exposure_findings(indexes: Sequence[Index], flags: Counter[int]) -> Report:
    def list_one(finding: Finding) -> Report:
        total = count_finding(finding, flags)
        rows = itertools.islice(
            (row for index in indexes for row in index.flagged(finding)), min(total, MOST_EXAMPLES)
        )
        return {"total": total, "examples": [json.loads(row.id) for row in rows]}

    return {name: list_one(finding) for name, finding in EXPOSURE_FINDINGS.items()}


def finding_warnings(indexes: Sequence[Index], flags: Counter[int]) -> Iterator[str]:
    for finding, (what, advice) in _WARNINGS.items():
        if count := count_finding(finding, flags):
            first = next(row for index in indexes for row in index.flagged(finding))
            yield f"{what} ({count:,}, the first is {json.loads(first.id)}): {advice}."
