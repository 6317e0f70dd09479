"""How a source was read: the report's `reading`, and the sentence that says it."""

from collections.abc import Sequence
from typing import TypedDict

from packline.core.messages import format_count

READ_AS = "Read as"
MOST_CLASSES = 100
_MOST_SHOWN, _LONGEST_NAME = 6, 40


class SourceSummary(TypedDict):
    kind: str
    # The source's own, before `split` divides them. Items in no split count as train.
    splits: dict[str, int]
    # The first `MOST_CLASSES` names.
    classes: list[str]
    class_count: int
    fields: dict[str, str]


def _some(names: Sequence[str], total: int) -> str:
    shown = [
        name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..." for name in names[:_MOST_SHOWN]
    ]
    return ", ".join(shown) + (f" and {total - len(shown):,} more" if total > len(shown) else "")


def describe_reading(reading: SourceSummary) -> str:
    """It holds the user's names as they are, so escape it where it is shown."""
    splits = [f"{count:,} {name}" for name, count in reading["splits"].items()]
    count, fields = reading["class_count"], list(reading["fields"])
    classes = f"{count:,} class{'' if count == 1 else 'es'} ({_some(reading['classes'], count)})"
    return (
        f"{READ_AS} {reading['kind']}: {_some(splits, len(splits)) or 'no items'}; "
        f"{classes if count else 'no classes'}; "
        f"{format_count(len(fields), 'field')} ({_some(fields, len(fields))})."
    )
