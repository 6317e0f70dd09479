"""How sharp a stored picture is. It goes by the stored value, so a new threshold needs no source file."""

import numpy as np
from PIL import Image

from packline.core.bundles import split_bundle
from packline.imaging.stored import decode_stored

_LONGEST = 512


def measure_sharpness(value: bytes) -> float:
    """The variance of the Laplacian of its greys, without black borders, at a long edge of at most 512."""
    grey = Image.fromarray(decode_stored(split_bundle(value)[0])).convert("L")
    grey = grey.crop(grey.point(lambda level: level > 8).getbbox())
    grey.thumbnail((_LONGEST, _LONGEST))
    at = np.asarray(grey, np.float32)[1:-1, 1:-1]
    laplacian = at[:-2, 1:-1] + at[2:, 1:-1] + at[1:-1, :-2] + at[1:-1, 2:] - 4 * at[1:-1, 1:-1]
    return round(float(laplacian.var()), 2) if laplacian.size else 0.0
