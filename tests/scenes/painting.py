"""Paint scenes whose classes, outlines, sides and split all show in the pixels.

Colour and brightness carry separate facts, so that neither JPEG nor resampling mixes them up:

- A figure is a coloured rectangle with a notch in its lower right. Its hue gives its class, and each class has
  two hues, so that no two figures of a scene share one.
- A dark dot is its head, and two light dots are its left and right.
- The background is grey, and its brightness gives the split.
"""

import io
import math
import random
from dataclasses import dataclass, replace

import cv2
import numpy as np
from PIL import Image

CLASSES = 5
HUES = 2 * CLASSES
CHROMA = 40
BODY, DOT_CONTRAST = 128, 55
BACKGROUNDS = {"train": 80, "valid": 128, "test": 176}

# In a figure's own coordinates, which go from -1 to 1.
_CORNERS = [(-1, -1), (1, -1), (1, 1), (-1, 1)]
_NOTCHED_EDGE = [(1, 1), (0.65, 1), (0.65, 0.45), (0.05, 0.45), (0.05, 1), (-1, 1)]
_OUTLINE = [(-1, -1), (1, -1), *_NOTCHED_EDGE]
_HALVES = [[(-1, -1), (1, -1), (1, 0), (-1, 0)], [(-1, 0), (1, 0), *_NOTCHED_EDGE]]
_HEAD, _SIDE = (0, -0.5), (0.48, 0)
_DOT = [(0.2 * math.cos(step * math.pi / 6), 0.2 * math.sin(step * math.pi / 6)) for step in range(12)]

# For each EXIF orientation: whether the file's pixels are the upright ones transposed, then mirrored, then upended.
_STORED_AS = {1: "", 2: "x", 3: "xy", 4: "y", 5: "t", 6: "ty", 7: "txy", 8: "tx"}


def fill(outlines, size, samples=4):
    """How much of each pixel the outlines cover, from 0 to 1. A pixel's edges lie on whole numbers."""
    width, height = size
    samples = samples if width < 500 else 1
    fine = np.zeros((height * samples, width * samples), np.uint8)
    for outline in outlines:
        points = (np.reshape(outline, (-1, 2)) * samples - 0.5) * 16
        cv2.fillPoly(fine, [points.round().astype(np.int32)], 255, shift=4)
    return cv2.resize(fine, size, interpolation=cv2.INTER_AREA) / np.float32(255)


@dataclass(frozen=True)
class Figure:
    hue: int
    matrix: np.ndarray  # 2x3, from its own coordinates to the picture's
    in_halves: bool  # annotated as two outlines
    hidden_dot: int  # -1 or 1 for a side that is neither painted nor labelled

    @property
    def category(self):
        return self.hue % CLASSES

    def place(self, points):
        return np.array(points, float) @ self.matrix[:, :2].T + self.matrix[:, 2]

    @property
    def corners(self):
        return self.place(_CORNERS)

    @property
    def outline(self):
        return self.place(_OUTLINE)

    @property
    def outlines(self):
        return [self.place(half) for half in _HALVES] if self.in_halves else [self.outline]

    @property
    def edges(self):
        """Left, top, right and bottom."""
        return [round(float(value), 2) for value in (*self.corners.min(0), *self.corners.max(0))]

    @property
    def box(self):
        left, top, right, bottom = self.edges
        return [left, top, round(right - left, 2), round(bottom - top, 2)]

    @property
    def keypoints(self):
        """By name, and None where hidden. A figure faces us, so with its head up its left is on our right."""
        sign = 1 if np.linalg.det(self.matrix[:, :2]) > 0 else -1
        points = {"head": self.place(_HEAD)}
        for name, side in (("left", sign), ("right", -sign)):
            points[name] = None if side == self.hidden_dot else self.place((side * _SIDE[0], _SIDE[1]))
        return points

    def mask(self, size):
        return fill([self.outline], size) > 0.5


@dataclass(frozen=True)
class Scene:
    seed: int
    number: int  # among all the scenes of a dataset
    index: int  # within its split
    split: str
    size: tuple[int, int]
    figures: tuple[Figure, ...]
    orientation: int = 1
    suffix: str = ".png"

    def as_stored(self):
        """The scene as the file's own pixels show it, before its orientation is applied."""
        scene = self
        for step in _STORED_AS[self.orientation]:
            width, height = scene.size
            move = {
                "t": [[0, 1, 0], [1, 0, 0]],
                "x": [[-1, 0, width], [0, 1, 0]],
                "y": [[1, 0, 0], [0, -1, height]],
            }[step]
            figures = (
                replace(one, matrix=move @ np.vstack([one.matrix, [0, 0, 1]])) for one in scene.figures
            )
            scene = replace(scene, size=scene.size[:: -1 if step == "t" else 1], figures=tuple(figures))
        return scene

    def paint(self):
        """The RGB pixels."""
        noise = np.random.default_rng(self.seed)
        clouds = cv2.resize(noise.uniform(-14, 14, (7, 7)).astype(np.float32), self.size)
        brightness = BACKGROUNDS[self.split] + clouds
        red, blue = np.full((2, *brightness.shape), 128, np.float32)
        for figure in self.figures:
            cover, angle = fill([figure.outline], self.size), 2 * math.pi * figure.hue / HUES
            brightness += cover * (BODY - brightness)
            red += cover * CHROMA * math.cos(angle)
            blue += cover * CHROMA * math.sin(angle)
        heads = [one.place(np.add(_DOT, _HEAD)) for one in self.figures]
        sides = [
            one.place(np.add(_DOT, (side * _SIDE[0], _SIDE[1])))
            for one in self.figures
            for side in {-1, 1} - {one.hidden_dot}
        ]
        brightness += DOT_CONTRAST * (fill(sides, self.size) - fill(heads, self.size))
        brightness += noise.integers(-3, 4, brightness.shape)
        return cv2.cvtColor(np.dstack([brightness, red, blue]).round().astype(np.uint8), cv2.COLOR_YCrCb2RGB)

    def file(self):
        """The image file, which is upright once its EXIF orientation is applied."""
        exif = Image.Exif()
        if self.orientation != 1:
            exif[274] = self.orientation
        image = Image.fromarray(self.as_stored().paint())
        if self.suffix == ".png":
            return encode(image, "PNG", exif=exif, compress_level=1)
        return encode(image, "JPEG", exif=exif, quality=95)

    def label_map(self, values):
        """`values` has each class's value. The background is 0."""
        result = np.zeros(self.size[::-1], np.uint16 if max(values) > 255 else np.uint8)
        for figure in self.figures:
            result[figure.mask(self.size)] = values[figure.category]
        return result


def encode(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def draw_scene(seed, categories, *, number=0, index=0, split="train", zoom=1):
    """A scene with a figure of each of up to four `categories`, each in a quarter of its own."""
    dice = random.Random(seed)
    edges = [dice.randint(200, 260), dice.randint(160, 196)]
    width, height = (zoom * edge for edge in dice.choice([edges, edges, edges[::-1]]))
    figures = []
    for category, quarter in zip(categories, dice.sample(range(4), 4), strict=False):
        free = sorted({category, category + CLASSES} - {one.hue for one in figures})
        angle = math.radians(dice.choice([0, dice.uniform(-30, 30)]))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        linear = turn * [zoom * dice.uniform(21, 25), zoom * dice.uniform(21, 25)]
        reach = np.abs(linear).sum(1) + 5 * zoom
        centre = [
            start * edge / 2 + dice.uniform(margin, edge / 2 - margin)
            for start, edge, margin in zip(divmod(quarter, 2), (width, height), reach, strict=True)
        ]
        matrix = np.column_stack([linear, centre])
        figures.append(Figure(dice.choice(free), matrix, dice.random() < 0.25, dice.choice([0, 0, 0, -1, 1])))
    return Scene(seed, number, index, split, (width, height), tuple(figures))
