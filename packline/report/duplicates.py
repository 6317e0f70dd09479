"""The duplicates, as `report.json` lists them."""

import itertools
import json
from pathlib import Path

from packline.core.messages import format_count, shorten_text
from packline.core.splits import display_sort_key
from packline.dataset.duplicates.groups import Duplicates, Group, Member
from packline.report.model import LONGEST_LIST, MOST_EXAMPLES, Report, truncate_list

MOST_SOURCES = 100_000
_MOST_MEMBERS = 4


def list_duplicates(found: Duplicates, file: Path) -> Report:
    """Large groups end the list sooner. Each that is listed is whole, and the first always is listed."""
    sums = itertools.accumulate(itertools.islice(found.sizes(), LONGEST_LIST))
    longest = max(1, sum(sources <= MOST_SOURCES for sources in sums))
    return truncate_list("duplicates", (group.for_report() for group in found.groups()), file, longest)


def list_conflicts(found: Duplicates) -> Report:
    examples = [
        [
            {"source": json.loads(one.id), "split": one.split, "classes": one.name_classes()[:100]}
            for one in select_differing(group)
        ]
        for group in itertools.islice(found.groups(only_conflicts=True), MOST_EXAMPLES)
    ]
    return {"total": found.conflicts(), "examples": examples}


def select_differing(group: Group) -> list[Member]:
    """A few members that show how the group's labels differ."""
    by_classes: dict[str | None, Member] = {}
    first: list[Member] = []
    for member in group.members:
        first += [member] * (len(first) < _MOST_MEMBERS)
        if member.classes and len(by_classes) < _MOST_MEMBERS:
            by_classes.setdefault(member.classes, member)
    return list(by_classes.values()) if len(by_classes) > 1 else first


def describe_conflicts(found: Duplicates) -> str:
    one, other, *_ = select_differing(next(found.groups(only_conflicts=True)))
    names = [
        f"{json.loads(own.id)} ({shorten_text(', '.join(own.name_classes()), 60)})" for own in (one, other)
    ]
    if one.classes == other.classes:
        names = [json.loads(one.id), f"{json.loads(other.id)}, whose annotations lie elsewhere"]
    count = format_count(found.conflicts(), "picture")
    return f"Labels differ between the copies of {count}, such as {names[0]} and {names[1]}."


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
