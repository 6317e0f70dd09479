"""Read the values of a store, whoever wrote it. Readers import this, so it stays light."""

import io
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from packline.core.bundles import split_bundle
from packline.core.pixel_settings import PixelSettings
from packline.core.schema import FieldType
from packline.imaging import jpeg
from packline.imaging.decode import decode, open_image
from packline.imaging.guards import check_pixels, reject_if_too_large
from packline.imaging.signatures import identify

_RAW_HEADER = re.compile(rb"P6\n([1-9]\d{0,9}) ([1-9]\d{0,9})\n255\n")
_MAX_PIXELS = PixelSettings().max_pixels


def decode_stored(value: bytes, *, alpha: bool = False) -> NDArray[np.uint8]:
    """Return writable, contiguous HxWx3 pixels, or HxWx4 with `alpha`. EXIF is ignored. Raises Rejected."""
    kind = identify(value)
    mode = "RGBA" if alpha else "RGB"
    with reject_if_too_large():
        if kind == "JPEG":
            header = jpeg.read_header(value)
            check_pixels(header.width, header.height, _MAX_PIXELS)
            if header.channels == 4:
                jpeg.is_whole(value, header)
            elif (pixels := jpeg.decode(value, header, mode)) is not None:
                return pixels
        elif not alpha and (raw := _RAW_HEADER.match(value)):
            width, height = int(raw[1]), int(raw[2])
            if len(value) - raw.end() == width * height * 3:
                return np.frombuffer(value, np.uint8, offset=raw.end()).reshape(height, width, 3).copy()
        image = decode(value, kind, PixelSettings()).image
        return np.array(image if image.mode == mode else image.convert(mode))


def to_raw(pixels: NDArray[np.uint8]) -> bytes:
    """Return the `raw` codec's value: binary PPM, or uncompressed TIFF where there is alpha."""
    height, width, channels = pixels.shape
    if channels == 3:
        return b"P6\n%d %d\n255\n" % (width, height) + pixels.tobytes()
    out = io.BytesIO()
    Image.fromarray(pixels).save(out, "TIFF")
    return out.getvalue()


def decode_record(value: bytes, types: Mapping[str, str], *, alpha: bool = False) -> dict[str, Any]:
    """The image, and each part that the value has."""
    image, parts = split_bundle(value)
    record = {"image": decode_stored(image, alpha=alpha)}
    for name, data in parts.items():
        if types.get(name) == FieldType.LABEL_MAP:
            from packline.imaging.label_maps import decode_label_map

            record[name] = decode_label_map(data, _MAX_PIXELS).values
        else:
            record[name] = decode_stored(data, alpha=alpha)
    return record


def shape_of(value: bytes) -> tuple[int, int, int]:
    """The width, height and channels of a stored image, from its header."""
    if identify(value) == "JPEG":
        header = jpeg.read_header(value)
        return header.width, header.height, header.channels
    image = open_image(value, identify(value))
    return image.width, image.height, len(image.getbands())
