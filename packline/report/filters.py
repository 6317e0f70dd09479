"""How the values that a filter measured lie around its threshold."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

# Each filter that has one, and what it measures.
THRESHOLDS = {
    "min_size": "the short edge, in pixels",
    "max_aspect": "the long edge over the short one",
    "min_sharpness": "the variance of the Laplacian",
}
# The edges of the bins, as multiples of the threshold. So those of all splits add up.
_MULTIPLES = (0.125, 0.25, 0.5, 0.75, 1, 1.5, 2, 4, 8)
_MOST_UNMEASURED = 4


class Spread(NamedTuple):
    # By each bin's name, how many were kept and how many excluded.
    bins: dict[str, list[int]]
    # Ranks with their measures, rising: of each side the two nearest the threshold, the median and the furthest.
    examples: list[tuple[int, float | None]]


def measure_spread(measures: Iterable[tuple[float | None, int, bool]], threshold: float | None) -> Spread:
    import numpy as np

    if not threshold:
        return Spread({}, [(rank, None) for _, rank, _ in itertools.islice(measures, _MOST_UNMEASURED)])
    known = (one for one in measures if one[0] is not None)
    items = np.fromiter(known, [("value", "f8"), ("rank", "i8"), ("kept", "?")])
    items = items[np.argsort(np.abs(items["value"] - threshold), kind="stable")]
    sides = items[items["kept"]], items[~items["kept"]]
    edges = [threshold * multiple for multiple in _MULTIPLES]
    names = [
        f"under {edges[0]:g}",
        *(f"{a:g} to {b:g}" for a, b in itertools.pairwise(edges)),
        f"{edges[-1]:g} and up",
    ]
    counts = [np.bincount(np.digitize(side["value"], edges), minlength=len(names)) for side in sides]
    chosen = [
        side[at] for side in sides for at in {0, 1, len(side) // 2, len(side) - 1} if 0 <= at < len(side)
    ]
    examples = sorted((float(one["value"]), int(one["rank"])) for one in chosen)
    return Spread(
        dict(zip(names, np.transpose(counts).tolist(), strict=True)),
        [(rank, value) for value, rank in examples],
    )
