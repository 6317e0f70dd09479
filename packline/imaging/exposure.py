"""Find pictures that are blank, dark or blown out."""

import bisect
import itertools
import operator

from PIL import Image

from packline.core.findings import Finding
from packline.imaging import exact
from packline.imaging.thumbnails import EDGE

# In grey levels. A JPEG of one colour varies by a few.
_BLANK_RANGE, _DARK, _WHITE = 8, 48, 240
# A page of text or a product on white is mostly white too, but has something darker than this.
_INK = 64
# Of the inner cells, since padding leaks into those at the edge.
_INNER = range(1, EDGE - 1)
_select_greens = operator.itemgetter(*(3 * (EDGE * row + column) + 1 for row in _INNER for column in _INNER))


def check_exposure(thumbnail: bytes, image: Image.Image) -> Finding:
    """The thumbnail clears most pictures. It cannot tell fine detail from none, so the pixels decide the rest."""
    greens = sorted(_select_greens(thumbnail))
    if (
        greens[-1] - greens[0] > _BLANK_RANGE
        and greens[-2] > _DARK
        and greens[len(greens) // 2] < _WHITE - 40
    ):
        return Finding.NONE
    image = exact.flatten(image, "white").convert("RGB")
    if all(high - low <= _BLANK_RANGE for low, high in image.getextrema()):  # type: ignore[misc]
        return Finding.BLANK
    counts = list(itertools.accumulate(image.convert("L").histogram()))
    low, median, high = (bisect.bisect_left(counts, share * counts[-1]) for share in (0.02, 0.5, 0.99))
    if high <= _DARK:
        return Finding.UNDEREXPOSED
    return Finding.OVEREXPOSED if median >= _WHITE and low >= _INK else Finding.NONE
