"""The duplicates, as `report.json` lists them."""

import itertools
import json
from pathlib import Path

from packline.core.splits import usual_place
from packline.core.wording import counted
from packline.dataset.duplicates.groups import Duplicates
from packline.report.model import LONGEST_LIST, Report, capped

MOST_SOURCES = 100_000


def listed_duplicates(found: Duplicates, file: Path) -> Report:
    """Large groups end the list sooner. Each that is listed is whole, and the first always is listed."""
    sums = itertools.accumulate(itertools.islice(found.sizes(), LONGEST_LIST))
    longest = max(1, sum(sources <= MOST_SOURCES for sources in sums))
    return capped("duplicates", (group.for_report() for group in found.groups()), file, longest)


def leak_warnings(found: Duplicates) -> list[str]:
    if not (leaks := found.leaks()):
        return []
    sources = {member.split: json.loads(member.id) for member in next(found.groups()).members}
    example = " and ".join(f"{sources[split]} in {split}" for split in sorted(sources, key=usual_place)[:2])
    return [
        f"Splits leak: they share {counted(leaks, 'picture')}, such as {example}. "
        "Set split.duplicates to drop to keep one of each."
    ]
