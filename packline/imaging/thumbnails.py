"""The few pixels by which near copies of a picture are found. They come from the pack's one decode."""

from PIL import Image

from packline.imaging import exact, fast
from packline.imaging.geometry import Box, Placement, orient_size

EDGE = 8
# With fewer pixels than this to start from, two sizes of one picture give thumbnails that differ.
_LEAST_EDGE = 32
# In a smaller result, rounding the crop to whole pixels shifts two sizes of one picture too far apart.
LEAST_RESULT = 128


def decode_shrink(placement: Placement) -> int:
    """How many times smaller a JPEG may be decoded where only its thumbnail is wanted."""
    return next((shrink for shrink in (8, 4, 2) if min(placement.original) >= shrink * _LEAST_EDGE), 1)


def from_resized(image: Image.Image, placement: Placement) -> bytes:
    """Of what is stored, without its padding. It is already small, so this costs next to nothing."""
    return _shrink(image, placement.visible_box).tobytes()


def from_source(image: Image.Image, placement: Placement, shrink: int) -> bytes:
    """Of the whole picture, given as its file holds it."""
    width, height = orient_size(placement.original, placement.orientation)
    small = _shrink(image, (0, 0, width / shrink, height / shrink))
    return exact.apply_orientation(small, placement.orientation).tobytes()


def _shrink(image: Image.Image, box: Box) -> Image.Image:
    return fast.resample(exact.flatten(image, "white"), box, (EDGE, EDGE), "bilinear")
