"""Left and right among named keypoints."""

import re
from collections.abc import Iterator, Sequence

from packline.core.schema import Skeletons

_SIDES = {"left": "right", "right": "left", "l": "r", "r": "l"}


def infer_flip(names: Sequence[str]) -> list[int]:
    """Return where each keypoint goes in a mirror, by names such as `left_eye`, `LeftEye`, `L_eye` or `leye`."""
    words = [
        [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)] for name in names
    ]
    return [
        next((words.index(other) for other in _mirror(own) if other in words and other != own), at)
        for at, own in enumerate(words)
    ]


def _mirror(words: list[str]) -> Iterator[list[str]]:
    yield [_SIDES.get(word, word) for word in words]
    for side, other in _SIDES.items() if len(words) == 1 else ():
        if words[0].startswith(side):
            yield [other + words[0].removeprefix(side)]
        if words[0].endswith(side):
            yield [words[0].removesuffix(side) + other]


def apply_flip(skeletons: Skeletons, order: Sequence[int]) -> Skeletons:
    """Put `source.flip_idx` into each skeleton that has that many points, and into one for any other class."""
    given = {"flip": list(order), "is_given": True}
    fitting = {
        name: one | given for name, one in skeletons.items() if len(one.get("flip", order)) == len(order)
    }
    return {"": given} | skeletons | fitting
