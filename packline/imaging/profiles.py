"""ICC profiles: tell those that are sRGB in effect, whatever their name, and convert from the others."""

import functools
import io
import itertools
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageCms

from packline.core.findings import Finding
from packline.core.pixel_settings import Icc, PixelSettings

# Makers' versions of sRGB differ by this many levels, from rounding alone.
_SAME_WITHIN = 4
_PROBE_LEVELS = (0, 16, 40, 64, 128, 192, 255)
_MODES = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}


@dataclass(frozen=True, slots=True)
class ProfileConversion:
    """What becomes of an image's profile."""

    finding: Finding = Finding.NONE
    transform: ImageCms.ImageCmsTransform | None = None

    def apply(self, image: Image.Image) -> Image.Image:
        if self.transform is None:
            return image
        colours = image.convert("RGBA") if image.has_transparency_data else image
        alpha = colours.getchannel("A") if colours.mode == "RGBA" else None
        if colours.mode != self.transform.input_mode:
            colours = colours.convert(self.transform.input_mode)
        converted = self.transform.apply(colours)
        if alpha:
            converted.putalpha(alpha)
        return converted


def plan_conversion(profile: bytes | None, mode: str, settings: PixelSettings) -> ProfileConversion:
    """`mode` is that of the file's colours: L, RGB or CMYK."""
    if not profile or not isinstance(profile, bytes):
        return ProfileConversion()
    return _build_conversion(profile, mode, "ignore" if settings.codec == "copy" else settings.icc)


# A dataset has few profiles, so nearly every photo costs one look-up.
@functools.lru_cache(maxsize=32)
def _build_conversion(profile: bytes, mode: str, icc: Icc) -> ProfileConversion:
    own_mode = _MODES.get(profile[16:20], "")
    # A photo that was made grey often keeps its RGB profile.
    if own_mode != mode and (own_mode, mode) != ("RGB", "L"):
        return ProfileConversion(Finding.PROFILE_UNUSABLE)
    try:
        # Optimized, a grey transform is ten levels off in the shadows.
        flags = ImageCms.Flags.NOOPTIMIZE if own_mode == "L" else ImageCms.Flags.NONE
        srgb = ImageCms.createProfile("sRGB")
        transform = ImageCms.buildTransform(io.BytesIO(profile), srgb, own_mode, "RGB", flags=flags)
    except ImageCms.PyCMSError:
        return ProfileConversion(Finding.PROFILE_UNUSABLE)
    if mode != "CMYK" and _changes_nothing(transform, mode):
        return ProfileConversion()
    if icc == "ignore":
        return ProfileConversion(Finding.PROFILE_IGNORED)
    return ProfileConversion(Finding.PROFILE_APPLIED, transform)


def _changes_nothing(transform: ImageCms.ImageCmsTransform, mode: str) -> bool:
    colours = list(itertools.product(_PROBE_LEVELS, repeat=Image.getmodebands(mode)))
    probe = Image.frombytes(mode, (len(colours), 1), np.array(colours, np.uint8).tobytes())
    after = np.asarray(transform.apply(probe.convert(transform.input_mode)), np.int16)
    return bool(np.abs(after - np.asarray(probe.convert("RGB"))).max() <= _SAME_WITHIN)
