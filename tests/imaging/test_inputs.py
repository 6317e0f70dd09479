"""Images that are fine, however they look."""

import io
import zlib

import numpy as np
import pillow_heif
import png
import pytest
import simplejpeg
from PIL import Image, PngImagePlugin

from tests.support.pictures import exif, opened, photo, pixels_of, saved, segment, value_of
from tests.support.psnr import psnr

PHOTO = photo(64, 48)
both_paths = pytest.mark.parametrize("exact", [False, True])


def written_png(samples, **options):
    out = io.BytesIO()
    height, width, _ = samples.shape
    png.Writer(width, height, **options).write(out, samples.reshape(height, -1).tolist())
    return out.getvalue()


def assert_reads_as(data, rgba):
    colour, alpha = rgba[..., :3], rgba[..., 3:] / 255
    assert np.array_equal(opened(value_of(data, alpha="keep")).convert("RGBA"), rgba)
    assert np.array_equal(pixels_of(data, alpha="drop"), colour)
    assert np.array_equal(pixels_of(data, alpha="black"), np.rint(colour * alpha))
    assert np.array_equal(pixels_of(data, codec="keep"), np.rint(colour * alpha + 255 * (1 - alpha)))


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(
    ("colours", "depth", "transparency"),
    [(1, depth, kind) for depth in (1, 2, 4, 8, 16) for kind in (None, "key")]
    + [(3, depth, kind) for depth in (8, 16) for kind in (None, "key", "channel")]
    + [(1, 8, "channel"), (1, 16, "channel")],
)
def test_png_of_every_colour_type_and_depth(colours, depth, transparency, interlace):
    top = 2**depth - 1
    samples = np.random.default_rng(depth).integers(0, top + 1, (9, 11, colours + 1))
    samples[0, :2] = [[top], [top - 1]]  # at 16 bits, only the low byte tells these apart
    colour, alpha = samples[..., :-1], samples[..., -1:]
    options = {"greyscale": colours == 1, "bitdepth": depth, "interlace": interlace}
    if transparency == "channel":
        data = written_png(samples, alpha=True, **options)
    elif transparency == "key":
        data = written_png(colour, transparent=(top,) * colours, **options)
        alpha = np.where((colour == top).all(axis=2, keepdims=True), 0, top)
    else:
        data, alpha = written_png(colour, **options), np.full_like(alpha, top)
    rgba = np.dstack([np.broadcast_to(colour, (9, 11, 3)), alpha])
    assert_reads_as(data, rgba >> 8 if depth == 16 else rgba * 255 // top)


@pytest.mark.parametrize("depth", [1, 2, 4, 8])
def test_png_with_a_see_through_palette(depth):
    rng = np.random.default_rng(depth)
    palette, indices = rng.integers(0, 256, (2**depth, 4)), rng.integers(0, 2**depth, (9, 11, 1))
    data = written_png(indices, palette=[tuple(entry) for entry in palette.tolist()], bitdepth=depth)
    assert_reads_as(data, palette[indices[..., 0]])


@pytest.mark.parametrize("kind", ["BMP", "GIF", "TIFF", "AVIF", "WEBP", "PPM", "JPEG2000", "QOI"])
def test_other_formats(kind):
    data = saved(PHOTO, kind)
    assert np.array_equal(pixels_of(data), opened(data).convert("RGB"))


def test_heic():
    out = io.BytesIO()
    pillow_heif.from_pillow(PHOTO).save(out, quality=90)
    assert psnr(pixels_of(out.getvalue()), np.asarray(PHOTO)) > 30


@pytest.mark.parametrize("kind", ["TIFF", "WEBP", "AVIF"])
def test_other_formats_are_turned_once(kind):
    data = saved(PHOTO, kind, exif=exif(6))
    assert psnr(pixels_of(data), np.rot90(PHOTO, -1)) > 28


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF", "MPO"])
def test_the_first_frame_is_taken(kind):
    first, second = Image.new("RGB", (16, 16), "red"), Image.new("RGB", (16, 16), "blue")
    stored = opened(value_of(saved(first, kind, save_all=True, append_images=[second])))
    assert np.abs(np.asarray(stored) - np.array([255, 0, 0])).max() < 4
    assert kind == "MPO" or not getattr(stored, "is_animated", False)


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("TIFF", np.array([[0, 0x8000, 0xFFFF]], "<u2")),
        ("TIFF", np.array([[0, 0x8000, 0xFFFF]], ">u2")),
        ("PPM", np.array([[0, 0x8000, 0xFFFF]], "<u2")),
        ("TIFF", np.array([[0, 0.5, 1]], np.float32)),
    ],
)
def test_deep_grey_is_scaled(kind, values):
    assert pixels_of(saved(Image.fromarray(values), kind)).tolist() == [[[0] * 3, [128] * 3, [255] * 3]]


@both_paths
def test_jpeg_colour_spaces(exact):
    inverted = 255 - np.asarray(PHOTO.convert("CMYK"))
    ycck = simplejpeg.encode_jpeg(inverted, 98, "CMYK")
    assert opened(ycck).info["adobe_transform"] == 2
    for data, expected in [
        (saved(PHOTO.convert("L"), "JPEG", quality=98), PHOTO.convert("L").convert("RGB")),
        (saved(PHOTO.convert("CMYK"), "JPEG", quality=98), PHOTO),
        (ycck, PHOTO),
        (saved(PHOTO, "JPEG", quality=98, keep_rgb=True), PHOTO),
        (saved(PHOTO, "JPEG", quality=98, progressive=True), PHOTO),
    ]:
        assert psnr(pixels_of(data, exact=exact), np.asarray(expected)) > 35
        assert opened(value_of(data, exact=exact)).mode == "RGB"


def after_start(extra):
    return lambda data: data[:2] + extra + data[2:]


HARMLESS_TO_JPEG = {
    "broken exif": after_start(segment(0xE1, b"Exif\0\0II*\0\x08\0\0\0\xff\xff\x12\x01")),
    "exif that is not tiff": after_start(segment(0xE1, b"Exif\0\0nonsense")),
    "orientation 77": after_start(segment(0xE1, exif(77))),
    "broken xmp": after_start(segment(0xE1, b"http://ns.adobe.com/xap/1.0/\0<x:\xff\xfe")),
    "cut icc profile": after_start(segment(0xE2, b"ICC_PROFILE\0")),
    "2 MB icc profile": after_start(segment(0xE2, b"ICC_PROFILE\0\1\1" + bytes(65000)) * 32),
    "bytes after the end": lambda data: data + b"\xff\xd8 trailer",
    "junk between segments": lambda data: data.replace(b"\xff\xdb", b"junk\xff\xdb", 1),
    "junk before the end": lambda data: data[:-2] + b"junk" * 9 + data[-2:],
    "unknown jfif version": lambda data: data.replace(b"JFIF\0\1", b"JFIF\0\7"),
}


@both_paths
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("flaw", HARMLESS_TO_JPEG)
def test_harmless_flaws_in_a_jpeg(flaw, exact, capfd):
    clean = saved(PHOTO, "JPEG", quality=95)
    data = HARMLESS_TO_JPEG[flaw](clean)
    assert np.array_equal(pixels_of(data, exact=exact), opened(clean))
    assert value_of(data, exact=exact) == data or flaw == "cut icc profile"
    assert capfd.readouterr() == ("", "")


def test_png_metadata_that_stops_pillow_is_left_behind():
    text = PngImagePlugin.PngInfo()
    text.add_text("note", "x" * 2_000_000, zip=True)
    clean = saved(PHOTO, "PNG")
    bad_checksum = clean[:33] + b"\0\0\0\3tEXta\0b" + (zlib.crc32(b"other")).to_bytes(4) + clean[33:]
    for data in (
        saved(PHOTO, "PNG", pnginfo=text),
        saved(PHOTO, "PNG", icc_profile=bytes(2_000_000)),
        saved(PHOTO, "PNG", exif=b"nonsense"),
        bad_checksum,
        clean + b"trailer",
    ):
        assert np.array_equal(pixels_of(data, codec="keep"), PHOTO)
