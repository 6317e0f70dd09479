"""Masks in COCO's two forms: polygons, and lengths of runs down the columns."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from packline.core.schema import Fields, Schema

Mask = NDArray[np.uint8]
Matrix = NDArray[np.float64]

_MOST_PIXELS = 500_000_000
# Pillow fills every pixel that an outline touches. Drawn this much finer, a mask is no fatter than its polygon.
_FINER = 4


def is_rle(value: Any) -> bool:
    return isinstance(value, dict) and "counts" in value and "size" in value


def encode_rle(mask: Mask) -> dict[str, list[int]]:
    flat = np.concatenate(([False], mask.T.ravel() > 0))
    edges = np.concatenate(([0], np.flatnonzero(flat[1:] != flat[:-1]), [mask.size]))
    return {"size": list(mask.shape), "counts": np.diff(edges).tolist()}


def decode_rle(runs: dict[str, Any]) -> Mask:
    """Raises ValueError or TypeError if the runs make no mask."""
    (height, width), counts = runs["size"], runs["counts"]
    counts = _unpacked(counts) if isinstance(counts, str) else counts
    if sum(counts) != height * width or height * width > _MOST_PIXELS:
        raise ValueError("a mask's runs do not add up to its size")
    flat = np.repeat((np.arange(len(counts)) & 1).astype(np.uint8), counts)
    return np.ascontiguousarray(flat.reshape(width, height).T)


def _unpacked(text: str) -> list[int]:
    """pycocotools' text: signed numbers in groups of five bits, from the fourth on as a difference."""
    counts: list[int] = []
    number = shift = 0
    for group in (ord(character) - 48 for character in text):
        number, shift = number | (group & 31) << shift, shift + 5
        if not group & 32:
            number -= (group >> 4 & 1) << shift
            counts.append(number + (counts[-2] if len(counts) > 2 else 0))
            number = shift = 0
    return counts


def compress_rle(counts: list[int]) -> str:
    groups = bytearray()
    for at, count in enumerate(counts):
        number, goes_on = count - (counts[at - 2] if at > 2 else 0), True
        while goes_on:
            group, number = number & 31, number >> 5
            goes_on = number != (-1 if group & 16 else 0)
            groups.append(48 + group + 32 * goes_on)
    return groups.decode()


def outline(mask: Mask) -> list[float]:
    """One polygon along the pixels' edges. Pieces and holes are joined by lines that are drawn there and back."""
    import cv2

    # Traced at twice the size, each point lies a quarter of a pixel from a corner.
    found, _ = cv2.findContours(mask.repeat(2, 0).repeat(2, 1), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    rings = [(ring.reshape(-1, 2) + 1) // 2 for ring in found]
    path = [piece for ring in rings for piece in (ring, ring[:1], rings[0][:1])]
    points: list[float] = np.vstack(path).ravel().tolist() if path else []
    return points


def as_arrays(record: Fields, schema: Schema) -> Fields:
    """The record, with its masks as one N x H x W array of zeros and ones."""
    masks = record.get(schema.masks or "")
    if not (isinstance(masks, list) and schema.masks and "image" in record and all(map(is_rle, masks))):
        return record
    stacked = np.stack(list(map(decode_rle, masks))) if masks else np.zeros((0, *record["image"].shape[:2]))
    return {**record, schema.masks: stacked.astype(np.uint8, copy=False)}


def moved(shape: Any, frame: tuple[float, float], matrix: Matrix, size: tuple[int, int]) -> Mask:
    """Draw runs or polygons, which lie in `frame`, where the matrix takes them in an image of `size`."""
    if not is_rle(shape):
        # Some tools write one polygon without the list around it.
        listed = [shape] if shape and not isinstance(shape[0], list) else shape
        polygons = [np.array(polygon, np.float64).reshape(-1, 2) for polygon in listed]
        return _filled(
            [points @ matrix[:2, :2].T + matrix[:2, 2] for points in polygons if len(points) > 2], size
        )
    mask = decode_rle(shape)
    back = np.diag([mask.shape[1] / frame[0], mask.shape[0] / frame[1], 1]) @ np.linalg.inv(matrix)
    return np.array(Image.fromarray(mask).transform(size, Image.Transform.AFFINE, back[:2].ravel().tolist()))


def _filled(polygons: list[Matrix], size: tuple[int, int]) -> Mask:
    mask = np.zeros(size[::-1], np.uint8)
    for points in polygons:
        if not np.all(np.abs(points) < 1e7):
            raise ValueError("a polygon lies far outside the image")
        left, top = (max(0, math.floor(edge)) for edge in points.min(axis=0))
        right, bottom = (
            min(end, math.ceil(edge)) for edge, end in zip(points.max(axis=0), size, strict=True)
        )
        if left < right and top < bottom:
            fine = Image.new("L", ((right - left) * _FINER, (bottom - top) * _FINER))
            ImageDraw.Draw(fine).polygon(np.rint((points - (left, top)) * _FINER - 0.5).ravel().tolist(), 255)
            mask[top:bottom, left:right] |= np.asarray(fine.reduce(_FINER)) > 128
    return mask
