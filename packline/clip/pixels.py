"""CLIP's image preprocessing, step for step as torchvision does it on a Pillow image."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, UnidentifiedImageError

from packline.core.errors import DataError

Pixels = NDArray[np.float32]

_MEAN = np.array([0.48145466, 0.4578275, 0.40821073], np.float32).reshape(3, 1, 1)
_STD = np.array([0.26862954, 0.26130258, 0.27577711], np.float32).reshape(3, 1, 1)
# Pillow would hand some other formats to external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM", "AVIF", "JPEG2000", "ICO", "QOI", "TGA")


def decode(data: bytes, name: str) -> Image.Image:
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        image.load()
    except UnidentifiedImageError:
        raise DataError(f"{name} is not an image.") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise DataError(f"{name} does not decode ({error}).") from None
    return image


def preprocess(image: Image.Image, resolution: int) -> Pixels:
    # Resizing comes first, as in the reader that the models were evaluated with.
    image = image.resize((resolution, resolution), Image.Resampling.BICUBIC).convert("RGB")
    pixels = np.ascontiguousarray(np.asarray(image).transpose(2, 0, 1), np.float32)
    pixels /= 255
    pixels -= _MEAN
    pixels /= _STD
    return pixels
