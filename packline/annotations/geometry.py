"""Boxes and paths in pixels. A box is `[x, y, width, height]`, and a path is `[x1, y1, x2, y2, ...]`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Edges = tuple[float, float, float, float]  # left, top, right, bottom
_Path = list[list[float]]


def corners(x: float, y: float, width: float, height: float) -> list[float]:
    return [x, y, x + width, y, x + width, y + height, x, y + height]


def clip_box(x1: float, y1: float, x2: float, y2: float, edges: Edges) -> list[float]:
    """Return the box between two opposite corners, cut at the edges and rounded to two decimals."""
    left, top, right, bottom = edges
    x1, x2 = (x1, x2) if x1 < x2 else (x2, x1)
    y1, y2 = (y1, y2) if y1 < y2 else (y2, y1)
    if not (left <= x1 and x2 <= right and top <= y1 and y2 <= bottom):
        x1, x2 = min(max(x1, left), right), min(max(x2, left), right)
        y1, y2 = min(max(y1, top), bottom), min(max(y2, top), bottom)
    x1, y1, x2, y2 = round(100 * x1), round(100 * y1), round(100 * x2), round(100 * y2)
    return [x1 / 100, y1 / 100, (x2 - x1) / 100, (y2 - y1) / 100]


def bounding_box(path: Sequence[float]) -> list[float]:
    left, top = min(path[::2]), min(path[1::2])
    return [left, top, max(path[::2]) - left, max(path[1::2]) - top]


def signed_area(points: Array) -> float:
    """The area of a polygon. Mirroring it changes the sign."""
    following = np.concatenate([points[1:], points[:1]])
    return float(points[:, 0] @ following[:, 1] - points[:, 1] @ following[:, 0]) / 2


def lie_within(points: Array, edges: Edges) -> Array:
    """For each coordinate. Give them rounded, or a point on an edge would often lie a hair past it."""
    return np.asarray((points >= edges[:2]) & (points <= edges[2:]))


def clip_paths(paths: Sequence[Sequence[float]], points: Array, edges: Edges, *, closed: bool) -> _Path:
    """Divide moved points among the paths that they came from, and return the pieces within the edges."""
    clipped, start = [], 0
    for path in paths:
        own, start = points[start : start + len(path) // 2], start + len(path) // 2
        if lie_within(own.round(2), edges).all():
            pieces = [own]
        else:
            pieces = list(map(np.array, _clip(own[~np.isnan(own[:, 0])].tolist(), edges, closed)))
        clipped += [piece.round(2).ravel().tolist() for piece in pieces if len(piece) > 1 + closed]
    return clipped


def _clip(path: _Path, edges: Edges, closed: bool) -> list[_Path]:
    """Sutherland and Hodgman's method, which cuts at one edge after another."""
    pieces = [path]
    for side, limit in enumerate(edges):
        pieces = [run for piece in pieces for run in _cut(piece + piece[: 1 * closed], side, limit)]
        pieces = [list(itertools.chain(*pieces))] if closed else pieces
    return [_remove_spurs(pieces[0], edges)] if closed else pieces


def _cut(path: _Path, side: int, limit: float) -> Iterator[_Path]:
    """Yield each run of the path that lies on the inner side of one edge."""
    axis, inward, run = side % 2, 1 if side < 2 else -1, list[list[float]]()
    for before, point in zip([*path[:1], *path], path, strict=False):
        was, now = (before[axis] - limit) * inward, (point[axis] - limit) * inward
        if was * now < 0:
            other = before[1 - axis] + (point[1 - axis] - before[1 - axis]) * was / (was - now)
            run.append([other, limit] if axis else [limit, other])
        if now >= 0:
            run.append(point)
        elif run:
            yield run
            run = []
    yield run


def _remove_spurs(ring: _Path, edges: Edges) -> _Path:
    """Cutting a concave polygon leaves strips of no width along the edges, which would widen its box."""
    at = 0
    while at < len(ring) and len(ring) > 2:
        three = ring[at - 1], ring[at], ring[(at + 1) % len(ring)]
        is_on_edge = any(all(one[side % 2] == limit for one in three) for side, limit in enumerate(edges))
        if is_on_edge or three[0] == three[1]:
            del ring[at]
            at = 0
        else:
            at += 1
    return ring
