import subprocess
import sys

import numpy as np
import png
import pytest
from PIL import Image, ImageDraw

from packline.core.pixel_settings import PixelSettings
from packline.imaging.render import render
from packline.imaging.signatures import suffix_for
from packline.imaging.stored import decode_stored, to_raw
from tests.support.pictures import exif, noise, opened, photo, pixels_of, saved, value_of
from tests.support.psnr import psnr

PHOTO = photo(256, 200)
LOSSLESS = saved(PHOTO, "PPM")
CODECS = [("jpeg", 95), ("jpeg", 100), ("webp", 75), ("webp", 90), ("png", 95)]


@pytest.mark.parametrize(("codec", "quality"), CODECS)
def test_exact_encodes_with_pillows_defaults(codec, quality):
    assert value_of(LOSSLESS, codec=codec, quality=quality, exact=True) == saved(
        PHOTO, codec, quality=quality
    )


@pytest.mark.parametrize(("codec", "quality"), CODECS)
def test_tuned_encoders_are_nearly_as_good_over_a_set_of_photos(codec, quality):
    images = [photo(edge, edge, seed=edge).resize((128, 128)) for edge in range(128, 400, 40)]
    ours = [value_of(saved(image, "PPM"), codec=codec, quality=quality) for image in images]
    pillows = [saved(image, codec, quality=quality) for image in images]
    # Quick WebP is within 6% on sets of real photos, but pays more for this even grain.
    growth = 1.10 if (codec, quality) == ("webp", 90) else 1.06
    assert sum(map(len, ours)) <= growth * sum(map(len, pillows))
    ours, pillows = (psnr(np.stack([opened(v) for v in each]), np.stack(images)) for each in (ours, pillows))
    assert ours >= pillows - 0.3


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (201, 130), (22000, 2)])
def test_our_png_is_lossless_for_another_decoder(shape):
    image = noise(*shape)
    _, _, rows, _ = png.Reader(bytes=value_of(saved(image, "PPM"), codec="png")).read()
    assert b"".join(rows) == image.tobytes()


def test_a_drawing_is_as_small_a_png_as_pillows():
    drawing = Image.new("RGB", (200, 200), "white")
    ImageDraw.Draw(drawing).ellipse((20, 30, 150, 180), "teal")
    assert len(value_of(saved(drawing, "PPM"), codec="png")) <= len(saved(drawing, "PNG"))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_keep_holds_the_bytes_unless_something_changes(kind, exact):
    data, turned = saved(PHOTO, kind), saved(PHOTO, kind, exif=exif(3))
    remade = "JPEG" if kind == "JPEG" else "PNG"
    assert value_of(data, exact=exact) == data
    assert value_of(turned, exact=exact, orientation="ignore") == turned
    assert opened(value_of(turned, exact=exact)).format == remade
    assert not opened(value_of(turned, exact=exact)).getexif()
    small, whole = render(data, PixelSettings(mode="short_edge", sizes=(50, 200), exact=exact)).values
    assert (opened(small).format, opened(small).size, whole) == (remade, (64, 50), data)


@pytest.mark.parametrize(
    ("mode", "kind", "remade"), [("L", "JPEG", "JPEG"), ("P", "PNG", "PNG"), ("RGB", "BMP", "PNG")]
)
def test_keep_remakes_what_is_not_rgb_in_a_common_format(mode, kind, remade):
    data = saved(PHOTO.convert(mode), kind)
    assert value_of(data, exact=True) == saved(opened(data).convert("RGB"), remade, quality=95)


@pytest.mark.parametrize(("mode", "kind"), [("CMYK", "JPEG"), ("RGBA", "PNG"), ("RGB", "WEBP")])
def test_copy_holds_any_image(mode, kind):
    data = saved(PHOTO.convert(mode), kind, exif=exif(6))
    result = render(data, PixelSettings(codec="copy"))
    assert (result.values, result.width, result.height) == ((data,), 200, 256)
    assert result.placements[0].size == PHOTO.size


@pytest.mark.parametrize("codec", ["png", "webp", "raw", "keep"])
def test_alpha_can_be_kept(codec):
    image = noise(20, 10, channels=4)
    assert np.array_equal(pixels_of(saved(image, "PNG"), codec=codec, alpha="keep")[..., 3], image.split()[3])


def test_raw_is_ppm():
    assert to_raw(np.arange(6, dtype=np.uint8).reshape(1, 2, 3)) == b"P6\n2 1\n255\n\0\1\2\3\4\5"


@pytest.mark.parametrize("alpha", [False, True])
@pytest.mark.parametrize(
    ("image", "kind", "options", "suffix"),
    [
        *((noise(37, 21), "JPEG", {"subsampling": sampling}, ".jpg") for sampling in (0, 1, 2)),
        (noise(37, 21), "JPEG", {"progressive": True, "exif": exif(6)}, ".jpg"),
        (PHOTO.convert("L"), "JPEG", {}, ".jpg"),
        (PHOTO.convert("CMYK"), "JPEG", {}, ".jpg"),
        (noise(9, 5, 4), "PNG", {"exif": exif(6)}, ".png"),
        (noise(9, 5, 4), "WEBP", {}, ".webp"),
        (noise(9, 5, 4), "TIFF", {}, ".tif"),
        (noise(9, 5), "PPM", {}, ".ppm"),
        (noise(9, 5), "GIF", {}, ".gif"),
        (noise(9, 5), "BMP", {}, ".bmp"),
        (noise(9, 5), "AVIF", {}, ".avif"),
    ],
)
def test_stored_values_decode_to_pillows_pixels(image, kind, options, suffix, alpha):
    value = saved(image, kind, **options)
    pixels = decode_stored(value, alpha=alpha)
    assert np.array_equal(pixels, opened(value).convert("RGBA" if alpha else "RGB"))
    assert (pixels.dtype, pixels.flags.writeable, pixels.flags.c_contiguous) == (np.uint8, True, True)
    assert suffix_for(value) == suffix


def test_reading_imports_nothing_heavy_and_leaves_pillows_limit():
    script = """
import sys
from PIL import Image
limit = Image.MAX_IMAGE_PIXELS
from packline.imaging.stored import decode_stored
decode_stored(b"P5 1 1 255 x")
print(Image.MAX_IMAGE_PIXELS == limit, {"cv2", "albumentations", "torch", "prefect"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True set()\n"
