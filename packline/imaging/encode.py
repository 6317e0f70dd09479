"""Turn pixels into a stored value."""

import io
from typing import Any

import numpy as np
from PIL import Image

from packline.core.errors import Reason, Rejected
from packline.imaging import png
from packline.imaging.geometry import Size
from packline.imaging.stored import to_raw

_LONGEST_EDGE = {"jpeg": 65500, "webp": 16383}
# Twice as fast as Pillow's default; the extra quality makes up for the shorter search.
# The margin is thin, so other qualities keep the default. Check a change with benchmarks.fidelity.
_QUICK_WEBP = {90: {"method": 2, "quality": 90.62}}


def check_fits(size: Size, codec: str) -> None:
    if codec in _LONGEST_EDGE and max(size) > _LONGEST_EDGE[codec]:
        raise Rejected(
            Reason.UNSUPPORTED,
            f"{codec} holds edges up to {_LONGEST_EDGE[codec]}, not {max(size)}: resize it or use png",
        )


Image.preinit()  # before the workers are forked, or each would load the plugins at its first photo


def encode(image: Image.Image, codec: str, quality: int, *, exact: bool) -> bytes:
    """Encode RGB or RGBA as jpeg, png, webp or raw; with `exact`, as Pillow does by default."""
    if codec == "raw":
        return to_raw(np.asarray(image))
    options: dict[str, Any] = {} if codec == "png" else {"quality": quality}
    # JPEG is always Pillow's: simplejpeg saves 0.1 ms, but its inexact DCT costs 0.2 dB at quality 95.
    if not exact:
        if codec == "png" and image.mode == "RGB" and (photo := png.encode_photo(np.asarray(image))):
            return photo
        if codec == "webp":
            options = _QUICK_WEBP.get(quality, options)
    out = io.BytesIO()
    image.info = {}  # or Pillow would carry the source's comment and colour profile over
    try:
        image.save(out, codec, **options)
    except (OSError, ValueError) as error:  # WebP, for one, overflows on some very large pictures
        raise Rejected(Reason.UNSUPPORTED, f"{codec} could not encode it: {error}") from None
    return out.getvalue()
