import statistics
import tracemalloc

import numpy as np
import pytest
from PIL import Image, ImageOps

from packline.core.findings import Finding
from packline.core.pixel_settings import PixelSettings
from packline.imaging import fast
from packline.imaging.render import render
from tests.support.pictures import MODES, exif, noise, opened, photo, pixels_of, saved
from tests.support.psnr import psnr

FILTERS = ("lanczos", "bicubic", "bilinear", "box", "hamming", "nearest")


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("mode", "original", "scaled", "offset", "size", "enlarged", "padded"),
    [
        ("cover", (640, 427), (383, 256), (-64, 0), (256, 256), False, False),
        ("cover", (256, 261), (256, 261), (0, -2), (256, 256), False, False),
        ("cover", (256, 263), (256, 263), (0, -4), (256, 256), False, False),
        ("cover", (1, 1), (256, 256), (0, 0), (256, 256), True, False),
        ("crop", (301, 101), (301, 101), (-22, 77), (256, 256), False, True),
        ("short_edge", (640, 427), (384, 256), (0, 0), (384, 256), False, False),
        ("short_edge", (640, 100), (640, 100), (0, 0), (640, 100), False, False),
        ("long_edge", (427, 640), (171, 256), (0, 0), (171, 256), False, False),
        ("long_edge", (1, 5000), (1, 256), (0, 0), (1, 256), False, False),
        ("long_edge", (20, 30), (20, 30), (0, 0), (20, 30), False, False),
        ("stretch", (640, 100), (256, 256), (0, 0), (256, 256), True, False),
        ("pad", (640, 427), (256, 171), (0, 42), (256, 256), False, True),
        ("pad", (32, 64), (128, 256), (64, 0), (256, 256), True, True),
    ],
)
def test_geometry(mode, original, scaled, offset, size, enlarged, padded, exact):
    data = saved(Image.new("RGB", original, "white"), "PPM")
    result = render(data, PixelSettings(mode=mode, sizes=(256,), codec="raw", exact=exact))
    (placement,) = result.placements
    assert (placement.scaled, placement.offset, placement.size) == (scaled, offset, size)
    assert (result.width, result.height) == original
    assert result.findings == Finding.BLANK | enlarged * Finding.ENLARGED | padded * Finding.PADDED
    expected = Image.new("RGB", size)
    expected.paste("white", (*offset, offset[0] + scaled[0], offset[1] + scaled[1]))
    assert np.array_equal(opened(result.values[0]), expected)


def plain_cover(image, edge, name):
    width, height = (int(edge * side / min(image.size)) for side in image.size)
    left, top = round((width - edge) / 2), round((height - edge) / 2)
    resized = image.resize((width, height), Image.Resampling[name.upper()])
    return resized.crop((left, top, left + edge, top + edge))


@pytest.mark.parametrize("name", FILTERS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 7), (63, 65), (333, 101), (3, 3001), (3001, 3), (70, 900)])
def test_exact_cover_is_pillows_resize_then_crop(shape, name):
    image = noise(*shape)
    ours = pixels_of(saved(image, "PPM"), mode="cover", sizes=(65,), filter=name, exact=True)
    assert np.array_equal(ours, plain_cover(image, 65, name))


@pytest.mark.parametrize("shape", [(40, 30), (3, 3001)])
def test_kept_alpha_is_resized_as_pillow_does(shape):
    image = noise(*shape, channels=4)
    ours = pixels_of(saved(image, "PNG"), mode="cover", sizes=(65,), alpha="keep")
    assert np.array_equal(ours, plain_cover(image, 65, "lanczos"))


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("shape", [(1, 5000), (500_000, 1)])
def test_a_sliver_is_not_enlarged_whole(shape, exact):
    data = saved(Image.new("RGB", shape, (9, 99, 199)), "PPM")
    fast.reuse_freed_memory()
    tracemalloc.start()  # sees NumPy's memory; Pillow would ask for 130 GB and fail
    pixels = pixels_of(data, mode="cover", sizes=(256,), exact=exact)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert pixels.shape == (256, 256, 3)
    assert (pixels == (9, 99, 199)).all()
    assert peak < 20e6


@pytest.fixture(scope="module")
def photos():
    shapes = ((640, 427, 0), (375, 500, 2), (333, 251, 1))
    return [saved(photo(w, h, seed=w), "JPEG", quality=95, subsampling=sub) for w, h, sub in shapes]


def assert_close_to_exact(files, **settings):
    scores = [psnr(pixels_of(data, **settings), pixels_of(data, **settings, exact=True)) for data in files]
    assert min(scores) >= 40
    assert statistics.median(scores) >= 50


@pytest.mark.parametrize("size", [40, 255, 512])
@pytest.mark.parametrize("mode", MODES)
def test_the_tuned_path_holds_the_psnr_bounds(photos, mode, size):
    assert_close_to_exact(photos, mode=mode, sizes=(size,))


@pytest.mark.parametrize("name", FILTERS)
def test_every_filter_holds_the_psnr_bounds(photos, name):
    assert_close_to_exact(photos, mode="cover", sizes=(100,), filter=name)


def test_every_decoding_scale_holds_the_psnr_bounds():
    data = saved(photo(601, 403).resize((1803, 1209)), "JPEG", quality=92)
    for size in (50, 100, 200):
        assert_close_to_exact([data], mode="cover", sizes=(size,))


@pytest.mark.parametrize("mode", MODES)
def test_odd_shapes_agree_on_both_paths(mode):
    rng = np.random.default_rng(1)
    whole = photo(400, 400)
    for _ in range(25):
        width, height, size = (int(400 ** rng.random()) for _ in range(3))
        data = saved(whole.crop((0, 0, width, height)), "JPEG", exif=exif(int(rng.integers(1, 9))))
        tuned, exact = (pixels_of(data, mode=mode, sizes=(size,), exact=flag) for flag in (False, True))
        assert tuned.shape == exact.shape
        assert psnr(tuned, exact) >= 40, (width, height, size)


@pytest.mark.parametrize("exact", [False, True])
def test_each_size_gets_a_value(photos, exact):
    settings = PixelSettings(mode="cover", sizes=(16, 64, 500), codec="jpeg", exact=exact)
    result = render(photos[0], settings)
    assert [opened(value).size for value in result.values] == [(16, 16), (64, 64), (500, 500)]
    assert [placement.enlarged for placement in result.placements] == [False, False, True]
    assert render(photos[0], settings) == result


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_out_upright_in_every_mode(orientation, kind):
    data = saved(photo(91, 58), kind, exif=exif(orientation))
    upright = ImageOps.exif_transpose(opened(data))
    for mode, sizes in [("none", ()), ("crop", (70,)), *((mode, (32,)) for mode in MODES)]:
        expected = pixels_of(saved(upright, "PPM"), mode=mode, sizes=sizes, exact=True)
        assert np.array_equal(pixels_of(data, mode=mode, sizes=sizes, exact=True), expected)
        assert psnr(pixels_of(data, mode=mode, sizes=sizes), expected) >= 48
    result = render(data, PixelSettings())
    assert (result.width, result.height) == opened(result.values[0]).size == upright.size
    assert result.placements[0].orientation == orientation
    assert np.array_equal(pixels_of(data, orientation="ignore"), opened(data))


def test_the_albumentations_filter_is_its_own_and_only_shrinks(photos):
    settings = {"mode": "short_edge", "filter": "albumentations"}
    ours = pixels_of(photos[0], sizes=(50,), **settings)
    import albumentations  # only now, with its update check turned off

    original = np.array(opened(photos[0]))
    assert np.array_equal(ours, albumentations.SmallestMaxSize(max_size=50)(image=original)["image"])
    assert np.array_equal(pixels_of(photos[0], sizes=(500,), **settings), original)
