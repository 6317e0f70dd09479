"""Warnings about what decoding found in the pictures."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from packline.core.findings import Finding
from packline.dataset.index import Index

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


def finding_warnings(indexes: Sequence[Index], flags: Counter[int]) -> Iterator[str]:
    for finding, (what, advice) in _WARNINGS.items():
        if count := count_finding(finding, flags):
            first = next(row for index in indexes for row in index.flagged(finding))
            yield f"{what} ({count:,}, the first is {json.loads(first.id)}): {advice}."
