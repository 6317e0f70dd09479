"""Left and right among named keypoints."""

import re
from collections.abc import Sequence

_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def infer_flip(names: Sequence[str]) -> list[int]:
    """Return where each keypoint goes in a mirror, by names such as `left_eye`, `LeftEye` or `L_eye`."""
    words = [
        [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)] for name in names
    ]
    mirrored = ([_SIDES.get(word, word) for word in own] for own in words)
    return [
        words.index(other) if other in words and other != words[at] else at
        for at, other in enumerate(mirrored)
    ]
