"""One list of classes serves a whole output. This finds where stores disagree."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from packline.core.items import Id

# Each class as its label and its name. Two labels may share a name.
Classes = Iterable[Sequence[Any]]


def find_class_conflicts(lists: Mapping[str, Classes]) -> Iterator[str]:
    """Half a sentence for each class that a list numbers otherwise than an earlier one. Keys name the lists."""
    by_label: dict[Id, tuple[str, str]] = {}
    by_name: dict[str, tuple[Id, str]] = {}
    for where, classes in lists.items():
        for label, name in classes:
            its_name, there = by_label.setdefault(label, (name, where))
            its_label, elsewhere = by_name.setdefault(name, (label, where))
            if elsewhere != where and there == where and its_label != label:
                yield f"{name} is {its_label} in {elsewhere} and {label} in {where}"
            elif its_name != name:
                yield f"label {label} is {its_name} in {there} and {name} in {where}"


def join_classes(lists: Iterable[Classes]) -> dict[Id, str]:
    """Earlier lists keep their labels. Of a list that disagrees with them, the new names get the next ones."""
    joined: dict[Id, str] = {}
    for classes in lists:
        if not any(find_class_conflicts({"earlier": joined.items(), "this": classes})):
            joined.update((label, name) for label, name in classes)
            continue
        known = set(joined.values())
        new = dict.fromkeys(name for _, name in classes if name not in known)
        joined |= enumerate(new, 1 + max((label for label in joined if isinstance(label, int)), default=-1))
    return joined


def find_class_problems(lists: Mapping[str, Classes]) -> list[str]:
    return [
        f"The labels disagree: {clash}. Pack all splits again, which gives them one list of classes."
        for clash in itertools.islice(find_class_conflicts(lists), 1)
    ]
