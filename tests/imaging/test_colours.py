"""Deep images, colour profiles and extra bands."""

import io
import struct

import numpy as np
import pytest
from PIL import Image, ImageCms

from packline.core.errors import Reason, Rejected
from tests.support.commands import refused, succeeds
from tests.support.pictures import photo, pixels_of, saved, swapped_profile
from tests.support.sources import write

RAMP = np.linspace(0, 4095, 64).astype(np.uint16).reshape(8, 8)


def tiff(bands, bits=8, **tags):
    """One pixel, written by hand, since Pillow always tags a fourth band."""
    data = bytes(bands)
    fields = {
        256: 1,
        257: 1,
        258: bits,
        259: 1,
        262: 2,
        273: 8,
        277: 8 * len(bands) // bits,
        278: 1,
        279: len(data),
    }
    fields |= {int(tag[1:]): value for tag, value in tags.items()}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in sorted(fields.items()))
    return (
        b"II*\0"
        + struct.pack("<I", 8 + len(data))
        + data
        + struct.pack("<H", len(fields))
        + entries
        + bytes(4)
    )


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_a_range_spreads_a_deep_image(kind):
    pixels = pixels_of(saved(Image.fromarray(RAMP), kind), range=(0, 4095))
    assert np.abs(pixels[..., 0] - RAMP / 4095 * 255).max() <= 1


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "TIFF"])
def test_a_profile_is_converted_only_if_asked(kind):
    data = saved(Image.new("RGB", (16, 16), (200, 40, 40)), kind, icc_profile=swapped_profile())
    assert np.allclose(pixels_of(data)[8, 8], (200, 40, 40), atol=4)
    assert np.allclose(pixels_of(data, icc="srgb")[8, 8], (40, 40, 200), atol=4)


def test_only_a_band_that_is_tagged_as_alpha_is_blended():
    assert pixels_of(tiff([200, 40, 40, 0])).tolist() == [[[200, 40, 40]]]
    assert pixels_of(tiff([200, 40, 40, 0], t338=0)).tolist() == [[[200, 40, 40]]]
    assert pixels_of(tiff([200, 40, 40, 0], t338=2)).tolist() == [[[255, 255, 255]]]


def test_a_sound_tiff_that_pillow_cannot_decode_is_unsupported():
    with pytest.raises(Rejected, match="32") as problem:
        pixels_of(tiff([0] * 12, 32, t339=3))
    assert problem.value.reason is Reason.UNSUPPORTED


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("exact", [False, True])
def test_a_whole_jpeg_needs_no_end_marker(progressive, exact):
    data = saved(photo(64, 48), "JPEG", progressive=progressive)
    assert np.array_equal(pixels_of(data[:-2], exact=exact), pixels_of(data, exact=exact))
    with pytest.raises(Rejected):
        pixels_of(data[:-200], exact=exact)


def test_a_nearly_black_deep_image_stops_the_pack_until_its_range_is_set(server, tmp_path):
    plain = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGBA", (8, 8), (9, 9, 9, 9)).save(clear := io.BytesIO(), "PNG")
    files = {
        "dark.png": saved(Image.fromarray(RAMP), "PNG"),
        "odd.png": saved(photo(8, 8), "PNG", icc_profile=swapped_profile()),
        "plain.png": saved(photo(8, 8, 1), "PNG", icc_profile=plain),
        "clear.png": clear.getvalue(),
    }
    command = ("pack", write(tmp_path / "in", files), "-o", tmp_path / "out", "--workers", 1)
    assert "--set image.range=[0,4095]" in refused(*command) and not (tmp_path / "out/train").exists()
    report = succeeds(*command, "--set", "image.range=[0,4095]")
    assert report["blended"] == 1
    assert "set image." not in " ".join(report["warnings"])
