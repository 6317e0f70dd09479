"""Where each resize mode puts the picture. Arithmetic only."""

import functools
import math
from dataclasses import dataclass

from packline.core.pixel_settings import PixelSettings, parse_size

Size = tuple[int, int]  # width, height
Box = tuple[float, float, float, float]  # left, top, right, bottom


@dataclass(frozen=True, slots=True, kw_only=True)
class Placement:
    """Turn the file's pixels by `orientation`, resize them to `scaled`, and put them at `offset`.

    A point (x, y) of the upright original lands at (x * scale[0] + offset[0], y * scale[1] + offset[1]).
    """

    orientation: int  # the EXIF orientation that was applied; 1 is none
    original: Size  # upright
    scaled: Size
    offset: tuple[int, int]  # negative where cropped, positive where padded
    size: Size  # of the stored image

    @property
    def scale(self) -> tuple[float, float]:
        return self.scaled[0] / self.original[0], self.scaled[1] / self.original[1]

    @property
    def resized(self) -> bool:
        return self.scaled != self.original

    @property
    def unchanged(self) -> bool:
        return self.orientation == 1 and self.original == self.scaled == self.size

    @property
    def enlarged(self) -> bool:
        return max(self.scale) > 1

    @property
    def padded(self) -> bool:
        return self.visible != self.size

    @property
    def visible(self) -> Size:
        """The size of the part of the scaled picture that is stored."""
        return min(self.scaled[0], self.size[0]), min(self.scaled[1], self.size[1])

    @property
    def visible_box(self) -> tuple[int, int, int, int]:
        """That part, in the stored image's pixels."""
        left, top = max(0, self.offset[0]), max(0, self.offset[1])
        return left, top, left + self.visible[0], top + self.visible[1]

    @property
    def kept(self) -> Box:
        """That part, in the upright original's pixels."""
        (width, height), (across, down) = self.original, self.scaled
        left, top = max(0, -self.offset[0]), max(0, -self.offset[1])
        right, bottom = left + self.visible[0], top + self.visible[1]
        return left * width / across, top * height / down, right * width / across, bottom * height / down

    @property
    def kept_in_file(self) -> Box:
        """That part, in the pixels of the file before they are turned."""
        left, top, right, bottom = self.kept
        width, height = self.original
        if self.orientation in (2, 3, 6, 7):
            left, right = width - right, width - left
        if self.orientation in (3, 4, 7, 8):
            top, bottom = height - bottom, height - top
        return (top, left, bottom, right) if self.orientation > 4 else (left, top, right, bottom)


def orient_size(size: Size, orientation: int) -> Size:
    return (size[1], size[0]) if orientation > 4 else size


def compute_placements(in_file: Size, orientation: int, settings: PixelSettings) -> tuple[Placement, ...]:
    """Return one placement for each size, or a single one where there are no sizes."""
    if settings.orientation == "ignore":
        orientation = 1
    original = orient_size(in_file, orientation)
    placements = []
    for target in map(parse_size, settings.sizes or (0,)):
        if settings.mode == "buckets":
            target = choose_bucket(original, target, settings.step)
        scaled = _scale(original, target, settings)
        size = target if settings.mode in ("cover", "crop", "pad", "buckets") else scaled
        offset = _centre(scaled[0], size[0]), _centre(scaled[1], size[1])
        placements.append(
            Placement(orientation=orientation, original=original, scaled=scaled, offset=offset, size=size)
        )
    return tuple(placements)


def _centre(length: int, room: int) -> int:
    return (room - length) // 2 if length < room else -round((length - room) / 2)


def _scale(original: Size, target: Size, settings: PixelSettings) -> Size:
    (width, height), (across, down), mode = original, target, settings.mode
    is_wider = width * down > height * across
    if mode == "stretch":
        return target
    if mode in ("cover", "buckets"):
        return (int(down * width / height), down) if is_wider else (across, int(across * height / width))
    if mode == "short_edge" and min(original) > across:
        short, long = sorted(original)
        # The order of operations decides ties, and albumentations has its own.
        long = round(
            long * (across / short) if settings.filter == "albumentations" else long * across / short
        )
        return (long, across) if is_wider else (across, long)
    if mode == "pad" or (mode == "long_edge" and (width > across or height > down)):
        if is_wider:
            return across, max(1, round(height * across / width))
        return max(1, round(width * down / height)), down
    return original


@functools.cache
def list_buckets(area: Size, step: int) -> list[Size]:
    """As kohya's trainers make them: for each width in steps, the greatest height that stays within the area."""
    edge = math.isqrt(pixels := math.prod(area))
    least, most, square = min(256, edge // 2), 2 * edge, edge // step * step
    found = {(square, square)}
    for width in range(-(-least // step) * step or step, most + 1, step):
        if (height := min(most, pixels // width) // step * step) >= max(least, 1):
            found |= {(width, height), (height, width)}
    return sorted(found)


def choose_bucket(original: Size, area: Size, step: int) -> Size:
    ratio = original[0] / original[1]
    return min(list_buckets(area, step), key=lambda bucket: abs(bucket[0] / bucket[1] - ratio))
