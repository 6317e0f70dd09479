"""The kinds of value that several recipe keys take."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, TypeAdapter, ValidationError


def _refuse_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def parse_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",")]
    return [value] if isinstance(value, int) else value


Positive = Annotated[int, BeforeValidator(_refuse_bool), Field(gt=0)]
Count = Annotated[int, BeforeValidator(_refuse_bool), Field(ge=0)]
# JPEG cannot hold a longer edge.
Edge = Annotated[int, BeforeValidator(_refuse_bool), Field(gt=0, le=65500)]
_EDGE = TypeAdapter(Edge)


def _parse_size(value: Any) -> int | str:
    rectangle = isinstance(value, str) and re.fullmatch(r"(\d+) ?[xX×] ?(\d+)", value.strip())
    try:
        width, height = map(_EDGE.validate_python, rectangle.groups() if rectangle else (value, value))
    except ValidationError as error:
        raise ValueError(
            error.errors()[0]["msg"].removeprefix("Value error, ").removeprefix("Input ")
        ) from None
    return width if width == height else f"{width}x{height}"


# An edge, or a width and a height as in `512x384`.
Size = Annotated[int | str, BeforeValidator(_parse_size)]
Names = Annotated[tuple[str, ...], BeforeValidator(parse_list)]
