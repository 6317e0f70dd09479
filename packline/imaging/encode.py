"""Turn pixels into a stored value."""

import io
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.errors import Reason, Rejected
from packline.imaging import png
from packline.imaging.geometry import Size
from packline.imaging.stored import to_raw

try:
    import simplejpeg
except ImportError:
    simplejpeg = None  # type: ignore[assignment, unused-ignore]

_LONGEST_EDGE = {"jpeg": 65500, "webp": 16383}


def check_fits(size: Size, codec: str) -> None:
    if codec in _LONGEST_EDGE and max(size) > _LONGEST_EDGE[codec]:
        raise Rejected(
            Reason.UNSUPPORTED,
            f"{codec} holds edges up to {_LONGEST_EDGE[codec]}, not {size[0]}x{size[1]}: resize it or use png",
        )


def encode(pixels: NDArray[np.uint8], codec: str, quality: int, *, exact: bool) -> bytes:
    """Encode contiguous RGB or RGBA as jpeg, png, webp or raw; with `exact`, as Pillow does by default."""
    if codec == "raw":
        return to_raw(pixels)
    options: dict[str, Any] = {} if codec == "png" else {"quality": quality}
    if not exact:
        if codec == "jpeg" and simplejpeg is not None:
            value: bytes = simplejpeg.encode_jpeg(pixels, quality, "RGB", "420", fastdct=False)
            return value
        if codec == "png" and pixels.shape[2] == 3 and (photo := png.encode_photo(pixels)):
            return photo
        if codec == "webp":
            options["method"] = 2
    out = io.BytesIO()
    try:
        Image.fromarray(pixels).save(out, codec, **options)
    except (OSError, ValueError) as error:  # WebP, for one, overflows on some very large pictures
        raise Rejected(Reason.UNSUPPORTED, f"{codec} could not encode it: {error}") from None
    return out.getvalue()
