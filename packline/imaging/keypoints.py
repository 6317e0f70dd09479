"""An object's keypoints, as COCO lists them: x, y and visibility for each. One that is not there is 0, 0, 0."""

import numpy as np

from packline.imaging.geometry import Box
from packline.imaging.masks import Matrix


def as_rows(points: list[float]) -> Matrix:
    return np.array(points, np.float64).reshape(-1, 3)


def placed(points: list[float], matrix: Matrix, visible: Box) -> list[float]:
    rows = as_rows(points)
    return within(rows[:, :2] @ matrix[:2, :2].T + matrix[:2, 2], rows[:, 2], visible)


def within(places: Matrix, visibility: Matrix, visible: Box) -> list[float]:
    places = places.round(2)
    is_seen = (visibility > 0) & (places >= visible[:2]).all(axis=1) & (places <= visible[2:]).all(axis=1)
    listed = zip(places.tolist(), visibility.tolist(), is_seen, strict=True)
    return [
        value for (x, y), state, seen in listed for value in ((x, y, int(state)) if seen else (0.0, 0.0, 0))
    ]
