"""Boxes and masks: the fields that have to move when the pixels do. Light to import."""

from typing import Any

# A source sets this field to say that the item's boxes are in the source image's pixels. It holds the width
# and height that they were drawn on (0 where unknown), and whether that image was upright. It is never stored.
FRAME = "packline:frame"
# Where a record has several sizes, its own fields fit the largest, and this one holds those for the others.
AT_SIZE = "at_size"
# Lists with one entry for each box.
PER_OBJECT = ("boxes", "labels", "classes", "crowd", "masks")

Fields = dict[str, Any]


def is_box(value: Any) -> bool:
    return (
        isinstance(value, list)
        and len(value) == 4
        and all(type(number) in (int, float) and abs(number) < 1e9 for number in value)
    )


def has_boxes(fields: Fields) -> bool:
    return isinstance(fields.get("boxes"), list) and all(map(is_box, fields["boxes"]))


def kept_objects(fields: Fields, kept: list[int]) -> Fields:
    """The lists that run beside `boxes`, with only these entries."""
    count = len(fields["boxes"])
    lists = {name: fields[name] for name in PER_OBJECT if isinstance(fields.get(name), list)}
    return {name: [values[at] for at in kept] for name, values in lists.items() if len(values) == count}


def for_size(fields: Fields, label: str) -> Fields:
    """A stored record's fields, as they fit its image of that size."""
    others = fields.get(AT_SIZE)
    if not (isinstance(others, dict) and "boxes" in fields):
        return fields
    return {name: value for name, value in fields.items() if name != AT_SIZE} | dict(others.get(label, {}))
