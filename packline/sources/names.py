"""Ids and split names, from the text that a file gives for them."""

import re
import unicodedata
from typing import Any

from packline.core.items import Id
from packline.core.splits import parse_split_name

_PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,18}")


def plain_int(text: str) -> int | None:
    """The 64-bit number that is written exactly so. `"007"` and `"+7"` are none."""
    return int(text) if _PLAIN_INT.fullmatch(text) and abs(int(text)) < 1 << 63 else None


def id_from_text(text: str) -> Id:
    number = plain_int(text)
    return text if number is None else number


def id_from_json(value: Any) -> Id | None:
    """Text stays text, and a whole number is an int even when written `7.0`. Anything else is no id."""
    if type(value) is int:
        return value if abs(value) < 1 << 63 else str(value)
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) <= 1 << 53 else None
    return value if isinstance(value, str) and value else None


def split_from(name: str) -> str | None:
    """A split's name in the form that a file name can hold, if anything of it is left."""
    name = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return parse_split_name(name) or re.sub(r"[^a-z0-9_-]+", "_", name.lower()).strip("_-")[:100] or None
