"""The duplicates, as `report.json` lists them."""

import itertools
import json
from pathlib import Path

from packline.core.messages import format_count
from packline.core.splits import display_sort_key
from packline.dataset.duplicates.groups import Duplicates
from packline.report.model import LONGEST_LIST, Report, truncate_list

MOST_SOURCES = 100_000


def list_duplicates(found: Duplicates, file: Path) -> Report:
    """Large groups end the list sooner. Each that is listed is whole, and the first always is listed."""
    sums = itertools.accumulate(itertools.islice(found.sizes(), LONGEST_LIST))
    longest = max(1, sum(sources <= MOST_SOURCES for sources in sums))
    return truncate_list("duplicates", (group.for_report() for group in found.groups()), file, longest)


def leak_warnings(found: Duplicates) -> list[str]:
    if not (leaks := found.leaks()):
        return []
    sources = {member.split: json.loads(member.id) for member in next(found.groups()).members}
    example = " and ".join(
        f"{sources[split]} in {split}" for split in sorted(sources, key=display_sort_key)[:2]
    )
    return [
        f"Splits leak: they share {format_count(leaks, 'picture')}, such as {example}. "
        "To keep one of each, add --set split.duplicates=drop --overwrite."
    ]
