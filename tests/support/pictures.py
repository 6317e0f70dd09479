"""Generated pictures, and short ways to render them."""

import io

import numpy as np
from PIL import Image, ImageCms

from packline.core.pixel_settings import PixelSettings
from packline.imaging.render import render

MODES = ("cover", "crop", "short_edge", "long_edge", "stretch", "pad")


def photo(width, height, seed=0):
    """Detail at every scale, more in brightness than in colour, as in a photograph."""
    rng = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), 128, np.float32)
    for cell, strength, channels in ((90, 60, 3), (24, 30, 1), (6, 14, 1), (2, 8, 1), (1, 3, 3)):
        grid = rng.integers(0, 256, (height // cell + 2, width // cell + 2, channels), np.uint8)
        layer = Image.fromarray(grid.squeeze()).resize((width, height), Image.Resampling.BICUBIC)
        pixels += (np.atleast_3d(layer) - np.float32(128)) * (strength / 128)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def noise(width, height, channels=3):
    return Image.fromarray(np.random.default_rng(0).integers(0, 256, (height, width, channels), np.uint8))


def saved(image, kind, **options):
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def opened(value):
    return Image.open(io.BytesIO(value))


def value_of(data, **settings):
    (value,) = render(data, PixelSettings(**settings)).values
    return value


def pixels_of(data, **settings):
    """Render, and read the result with bare Pillow."""
    return np.asarray(opened(value_of(data, **{"codec": "raw", **settings})))


def exif(orientation):
    tags = Image.Exif()
    tags[0x0112] = orientation
    return tags.tobytes()


def segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def swapped_profile():
    """sRGB, with red and blue changed over."""
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    return profile.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
