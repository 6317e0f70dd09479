import random
import struct
import sys
import zlib

import numpy as np
import pytest
from PIL import Image, ImageFile

from packline.core.errors import Reason, Rejected
from packline.imaging.stored import decode_stored
from tests.support.pictures import exif, photo, pixels_of, saved, value_of

PHOTO = photo(96, 64)
PATHS = (
    {"codec": "keep"},
    {"codec": "copy"},
    {"codec": "jpeg", "mode": "cover", "sizes": (4,)},
    {"codec": "png", "mode": "crop", "sizes": (16,)},
    {"codec": "jpeg", "mode": "cover", "sizes": (16,), "exact": True},
)
pytestmark = pytest.mark.filterwarnings("error")


def rejection(data, **settings):
    with pytest.raises(Rejected) as caught:
        value_of(data, **settings)
    return caught.value


def reasons(data):
    with pytest.raises(Rejected) as caught:
        decode_stored(data)
    return {caught.value.reason, *(rejection(data, **settings).reason for settings in PATHS)}


@pytest.mark.parametrize(
    ("data", "reason", "hint"),
    [
        (b"", Reason.EMPTY, "no bytes"),
        (b"\n<!DOCTYPE html><title>404</title>", Reason.NOT_AN_IMAGE, "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", Reason.NOT_AN_IMAGE, "git lfs pull"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", Reason.NOT_AN_IMAGE, "format"),
        (b"\xff\xd8\xff\xe0", Reason.TRUNCATED, "JPEG"),
        (saved(PHOTO, "PNG").replace(b"IHDR\0", b"IHDR\1"), Reason.CORRUPT, "checksum"),
    ],
    ids=range(6),
)
def test_what_is_no_image_is_named(data, reason, hint):
    assert reasons(data) == {reason}
    assert hint in rejection(data).detail


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM"])
def test_half_a_file(kind):
    data = saved(PHOTO, kind)
    assert reasons(data[: len(data) // 2]) == {Reason.TRUNCATED}


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"])
@pytest.mark.parametrize("junk", [b"", b"junk"])
@pytest.mark.parametrize(
    ("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False), ("CMYK", False)]
)
def test_half_a_jpeg_even_if_it_was_closed_or_has_a_harmless_flaw(mode, progressive, junk, ending):
    data = saved(PHOTO.convert(mode), "JPEG", quality=95, progressive=progressive)
    data = data.replace(b"\xff\xdb", junk + b"\xff\xdb", 1)
    assert reasons(data[: len(data) // 2] + ending) == {Reason.TRUNCATED}


def test_half_a_file_is_rejected_though_pillow_is_told_to_pad(monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert rejection(saved(PHOTO, "PNG")[:1000]).reason == Reason.TRUNCATED
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_too_many_pixels_are_refused_from_the_header():
    small = saved(PHOTO, "JPEG")
    assert reasons(small.replace(struct.pack(">BHH", 8, 64, 96), b"\x08" + b"\xf0" * 4)) == {Reason.TOO_LARGE}
    small = saved(PHOTO, "PNG")
    header = b"IHDR" + struct.pack(">II", 10**6, 10**6) + small[24:29]
    assert reasons(small[:12] + header + zlib.crc32(header).to_bytes(4) + small[33:]) == {Reason.TOO_LARGE}


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "GIF"])
def test_only_our_limit_counts_and_pillows_is_left_as_it_was(kind, monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    data = saved(PHOTO, kind)
    assert value_of(data, max_pixels=96 * 64, mode="crop", sizes=(200,))
    assert "image.max_pixels" in rejection(data, max_pixels=96 * 64 - 1).detail
    assert Image.MAX_IMAGE_PIXELS == 10


def test_running_out_of_memory_is_too_large():
    data = saved(PHOTO, "JPEG")
    assert rejection(data, mode="crop", sizes=(10**9,), codec="raw").reason == Reason.TOO_LARGE


@pytest.mark.parametrize(("codec", "edge"), [("webp", 16384), ("jpeg", 65501)])
def test_an_edge_that_the_codec_cannot_hold(codec, edge):
    assert rejection(saved(Image.new("RGB", (edge, 1)), "PNG"), codec=codec).reason == Reason.UNSUPPORTED
    assert pixels_of(saved(Image.new("RGB", (edge - 1, 1)), "PNG"), codec=codec).shape == (1, edge - 1, 3)


def test_samples_with_no_known_range_are_not_clipped():
    heights = Image.fromarray(np.array([[-40, 8848]], np.float32))
    assert rejection(saved(heights, "TIFF")).reason == Reason.UNSUPPORTED


def test_heic_without_its_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    rejected = rejection(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    assert rejected.reason == Reason.UNSUPPORTED
    assert "[heic]" in rejected.detail


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "JPEG2000", "PPM"])
def test_garbled_files_raise_only_rejected_and_print_nothing(kind, capfd):
    whole = saved(PHOTO.resize((24, 16)), kind, exif=exif(6), compression="tiff_lzw")
    rng, rejected = random.Random(kind), 0
    for _ in range(100):
        data = bytearray(whole)
        for _ in range(3):
            data[int(len(data) ** rng.random()) - 1] = rng.randrange(256)
        try:
            value_of(bytes(data), max_pixels=10**5, **rng.choice(PATHS))
        except Rejected:
            rejected += 1
    assert rejected
    assert capfd.readouterr() == ("", "")
