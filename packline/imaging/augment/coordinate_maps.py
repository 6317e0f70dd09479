"""Follow points through any transform, by sending along two masks that hold each pixel's own x and y."""

from typing import Any

import cv2
import numpy as np

from packline.annotations.geometry import Array

COORDINATE_MAPS = ("source_x", "source_y")
_MOST_SAMPLES = 400


def make_coordinate_maps(shape: tuple[int, int]) -> dict[str, Array]:
    """They hold pixel centres, so that no value is a whole number, as that of a filled border is."""
    down, across = np.indices(shape, np.float32) + np.float32(0.5)
    return dict(zip(COORDINATE_MAPS, (across, down), strict=True))


def read_coordinate_maps(made: dict[str, Any]) -> Array:
    """Return H x W x 2: where each pixel came from."""
    return np.stack([np.asarray(made[name]) for name in COORDINATE_MAPS], axis=-1)


def locate_points(maps: Array, points: Array, rows: slice, before: list[float], after: list[float]) -> Array:
    """Find where some points went, in the copy of an object whose box was `before` and is now `after`."""
    wanted, (x, y, width, height) = points[rows], after
    left, top = max(0, int(x) - 1), max(0, int(y) - 1)
    window = maps[top : int(y + height) + 2, left : int(x + width) + 2]
    low, high = np.subtract(before[:2], 1), np.add(before[:2], before[2:]) + 1
    is_own = ((window % 1 == 0.5) & (window >= low) & (window <= high)).all(axis=2)
    sources, places = window[is_own], np.argwhere(is_own)[:, ::-1] + (left + 0.5, top + 0.5)
    if len(sources) < 3:
        return np.full_like(wanted, np.nan)
    # The box may hold a bit of the next copy too, which does not fit the same matrix.
    reach, sample = (
        max(3, 0.15 * min(width, height)),
        np.linspace(0, len(sources) - 1, _MOST_SAMPLES).astype(int),
    )
    matrix, _ = cv2.estimateAffine2D(
        sources[sample], places[sample].astype(np.float32), ransacReprojThreshold=reach
    )
    if matrix is None:
        return np.full_like(wanted, np.nan)
    fits = np.abs(sources @ matrix[:, :2].T + matrix[:, 2] - places).max(axis=1) <= 2 * reach
    sources, places = sources[fits], places[fits]
    found = []
    for point in wanted:
        distances = np.abs(sources - point).max(axis=1)
        near = distances <= distances.min() + 1
        found.append((places[near] + (point - sources[near]) @ matrix[:, :2].T).mean(axis=0))
    return np.array(found)
