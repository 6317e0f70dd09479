"""Convert between polygons and masks."""

import math
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw

from packline.annotations.geometry import Array

# Pillow fills every pixel that an outline touches. Drawn this much finer, a mask is no fatter than its polygon.
_FINER = 4


def fill_polygons(polygons: Iterable[Array], size: tuple[int, int]) -> Array:
    # How much of each pixel is covered. Two polygons that touch may each cover half of one.
    cover = np.zeros(size[::-1], np.uint8)
    for points in (one for one in polygons if len(one) > 2):
        if not np.all(np.abs(points) < 1e7):
            raise ValueError("a polygon lies far outside the image")
        left, top = (max(0, math.floor(edge)) for edge in points.min(axis=0))
        right, bottom = (
            min(end, math.ceil(edge)) for edge, end in zip(points.max(axis=0), size, strict=True)
        )
        if left < right and top < bottom:
            fine = Image.new("L", ((right - left) * _FINER, (bottom - top) * _FINER))
            ImageDraw.Draw(fine).polygon(np.rint((points - (left, top)) * _FINER - 0.5).ravel().tolist(), 255)
            part = cover[top:bottom, left:right]
            part += np.minimum(np.asarray(fine.reduce(_FINER)), 255 - part)
    return (cover > 128).view(np.uint8)


def trace_mask(mask: Array) -> list[list[float]]:
    """Return the outlines of a mask's pieces and of its holes, along the pixels' edges."""
    import cv2

    # Traced at twice the size, each point lies a quarter of a pixel from a corner.
    found, _ = cv2.findContours(mask.repeat(2, 0).repeat(2, 1), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return [((ring.ravel() + 1) // 2).tolist() for ring in found]


def join_outlines(outlines: list[list[float]]) -> list[float]:
    """Join outlines into one polygon, by lines that are drawn there and back."""
    if len(outlines) == 1:
        return outlines[0]
    return [value for one in outlines for value in (*one, *one[:2], *outlines[0][:2])]
