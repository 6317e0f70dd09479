"""The duplicates, as `report.json` lists them. Its size is bounded, however many pictures are copies."""

import itertools
import json
from pathlib import Path
from typing import Any

from packline.core.splits import usual_place
from packline.core.wording import counted
from packline.dataset.duplicates.groups import Duplicates
from packline.report.model import LONGEST_LIST, Report

MOST_SOURCES = 100_000


def listed_duplicates(found: Duplicates, file: Path) -> Report:
    """A list that is cut comes with its total, and with a file that has all of it."""
    listed: list[dict[str, Any]] = []
    room = MOST_SOURCES
    for group in itertools.islice(found.groups(), LONGEST_LIST):
        entry = json.loads(group._replace(members=itertools.islice(group.members, room)).as_json())
        listed.append(entry | ({"sources_total": group.size} if group.size > room else {}))
        if (room := room - group.size) <= 0:
            break
    if len(listed) == (total := found.count()) and room >= 0:
        return {"duplicates": listed}
    with file.open("w") as whole:
        for group in found.groups():
            print(group.as_json(), file=whole)
    return {"duplicates": listed, "duplicates_total": total, "duplicates_file": str(file)}


def leak_warnings(found: Duplicates) -> list[str]:
    if not (leaks := found.leaks()):
        return []
    sources = {member.split: json.loads(member.id) for member in next(found.groups()).members}
    example = " and ".join(f"{sources[split]} in {split}" for split in sorted(sources, key=usual_place)[:2])
    return [
        f"Splits leak: they share {counted(leaks, 'picture')}, such as {example}. "
        "Set split.duplicates to drop to keep one of each."
    ]
