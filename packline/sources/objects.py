"""The rules for an image's objects, whichever source lists them."""

import re
from collections.abc import Sequence
from typing import Any

from packline.core.items import Id, ItemWarning
from packline.core.schema import Fields, Frame

# Rounding puts many a box a little past the edge: by a pixel, or this share of it.
_SLACK = 0.01
_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def doubt_of(box: Sequence[float], frame: Frame, where: str) -> ItemWarning | None:
    """What becomes of a box that is not wholly in its picture. Imaging does it, once it knows the picture."""
    x, y, width, height = box
    across, down = (1, 1) if frame.normalized else (frame.width or 1e9, frame.height or 1e9)
    if width <= 0 or height <= 0:
        return ItemWarning(where, "Boxes of no size are left out", "mend or delete them")
    if x >= across or y >= down or x + width <= 0 or y + height <= 0:
        return ItemWarning(where, "Boxes outside their picture are left out", "mend or delete them")
    slack_x, slack_y = (
        (_SLACK, _SLACK)
        if frame.normalized
        else (max(1, _SLACK * frame.width), max(1, _SLACK * frame.height))
    )
    if x < -slack_x or y < -slack_y or x + width > across + slack_x or y + height > down + slack_y:
        return ItemWarning(
            where, "Boxes that reach past their picture are cut at its edge", "check them in the report"
        )
    return None


def object_fields(
    boxes: list[list[float]], labels: Sequence[Id], names: Sequence[str], **more: list[Any]
) -> Fields:
    return {"boxes": boxes, "labels": list(labels), "classes": list(names), **more}


def flip_of(names: Sequence[str]) -> list[int]:
    """Where each keypoint goes in a mirror, by names such as `left_eye`, `LeftEye` or `L_eye`."""
    words = [
        [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)] for name in names
    ]
    mirrored = ([_SIDES.get(word, word) for word in own] for own in words)
    return [
        words.index(other) if other in words and other != words[at] else at
        for at, other in enumerate(mirrored)
    ]
