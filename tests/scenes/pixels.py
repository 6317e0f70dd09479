"""Read a painted scene back from its pixels alone."""

import math
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from tests.scenes.painting import BACKGROUNDS, BODY, CHROMA, CLASSES, DOT_CONTRAST, HUES

_BLACK = 25
# A dot this near to a cut may be cut itself, which would move its centre.
DOT_REACH = 11


def grow(mask, pixels):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    return cv2.dilate(mask.astype(np.uint8), disc) > 0


def shrink(mask, pixels):
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * pixels + 1,) * 2)
    return cv2.erode(mask.astype(np.uint8), disc, borderValue=0) > 0


def centre_of(mask):
    moments = cv2.moments(mask.astype(np.uint8), binaryImage=True)
    return np.array([moments["m10"], moments["m01"]]) / moments["m00"] + 0.5


def _is_clockwise(origin, first, second):
    (ax, ay), (bx, by) = first - origin, second - origin
    return bool(ax * by - ay * bx > 0)


class Picture:
    def __init__(self, rgb):
        colours = cv2.cvtColor(np.ascontiguousarray(rgb), cv2.COLOR_RGB2YCrCb).astype(np.float32)
        self.size = rgb.shape[1::-1]
        self.brightness, self._red, self._blue = colours[..., 0], colours[..., 1] - 128, colours[..., 2] - 128
        self.coloured = self._red**2 + self._blue**2 > (CHROMA / 2) ** 2
        self.padding = (self.brightness < _BLACK) & ~self.coloured

    @cached_property
    def depth(self):
        """Each pixel's distance from the nearest cut: the picture's edge, or padding."""
        inside = np.pad(~self.padding, 1).astype(np.uint8)
        return cv2.distanceTransform(inside, cv2.DIST_L2, 3)[1:-1, 1:-1]

    def depth_at(self, point):
        x, y = (int(np.clip(value, 0, edge - 1)) for value, edge in zip(point, self.size, strict=True))
        return self.depth[y, x]

    @property
    def split(self):
        level = np.median(self.brightness[~self.coloured & ~self.padding])
        return min(BACKGROUNDS, key=lambda split: abs(BACKGROUNDS[split] - level))

    @cached_property
    def figures(self):
        """The pieces of one hue are one figure, since a crop can cut it in two."""
        count, numbers = cv2.connectedComponents(self.coloured.astype(np.uint8))
        by_hue = {}
        for piece in (numbers == number for number in range(1, count)):
            angle = math.atan2(self._blue[piece].mean(), self._red[piece].mean())
            hue = round(angle * HUES / (2 * math.pi)) % HUES
            by_hue[hue] = by_hue.get(hue, False) | piece
        return [SeenFigure(self, hue % CLASSES, mask) for hue, mask in by_hue.items()]


@dataclass(eq=False)
class SeenFigure:
    picture: Picture
    category: int
    mask: np.ndarray

    @cached_property
    def edges(self):
        x, y, width, height = cv2.boundingRect(self.mask.astype(np.uint8))
        return np.array([x, y, x + width, y + height])

    @cached_property
    def core(self):
        """Without the edge, where colours blend."""
        return shrink(self.mask, 2)

    @cached_property
    def is_whole(self):
        return self.picture.depth[self.mask].min() > 3

    @cached_property
    def hull(self):
        hull = cv2.convexHull(cv2.findNonZero(self.mask.astype(np.uint8)))
        return cv2.fillConvexPoly(np.zeros(self.mask.shape, np.uint8), hull, 1) > 0

    def _dots(self, sign):
        marked = self.core & (sign * (self.picture.brightness - BODY) > DOT_CONTRAST / 2)
        _, _, stats, centres = cv2.connectedComponentsWithStats(marked.astype(np.uint8))
        found = centres[1:][stats[1:, cv2.CC_STAT_AREA] >= 6] + 0.5
        return [dot for dot in found if self.is_whole or self.picture.depth_at(dot) > DOT_REACH]

    @cached_property
    def dots(self):
        """Each whole dot's name and place. The name is "side" where too little shows to tell left from right."""
        heads, sides = self._dots(-1), self._dots(1)
        named = [("head", head) for head in heads]
        for at, dot in enumerate(sides):
            if len(heads) == 1 and (len(sides) == 2 or self.is_whole):
                origin = sides[1 - at] if len(sides) == 2 else centre_of(self.hull)
                named.append(("left" if _is_clockwise(origin, heads[0], dot) else "right", dot))
            else:
                named.append(("side", dot))
        return named

    @cached_property
    def pose(self):
        """Whether it is mirrored, and the quarter turns from up to its head. None if it is cut."""
        if not self.is_whole:
            return None
        head, centre = dict(self.dots)["head"], centre_of(self.hull)
        notch = centre_of(shrink(self.hull & ~self.mask, 1))
        x, y = head - centre
        return not _is_clockwise(centre, head, notch), round(math.atan2(x, -y) / (math.pi / 2)) % 4
