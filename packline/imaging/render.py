"""From a source file's bytes to the values that are stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from PIL import Image

from packline.core.findings import Finding
from packline.core.pixel_settings import Orientation, PixelSettings
from packline.imaging import exact, fast, jpeg, thumbnails
from packline.imaging.decode import Decoded, decode, orientation_in, pillow_opens
from packline.imaging.encode import check_fits, encode
from packline.imaging.exposure import check_exposure
from packline.imaging.geometry import Placement, Size, compute_placements
from packline.imaging.guards import check_pixels, configure_pillow, reject_if_too_large
from packline.imaging.metadata import strip_metadata
from packline.imaging.profiles import plan_conversion
from packline.imaging.signatures import identify

_KEPT_FORMATS = ("JPEG", "PNG", "WEBP")


@dataclass(frozen=True, slots=True)
class Rendered:
    values: tuple[bytes, ...]  # one for each size, or one where there are no sizes
    width: int  # of the upright original
    height: int
    findings: Finding  # in any of the values
    placements: tuple[Placement, ...]  # one for each value
    orientation: int  # the file's tag, whether or not it was applied
    thumbnail: bytes
    peak: float = 0  # the highest sample, where the image is dark


@dataclass(frozen=True, slots=True)
class Picture:
    """A file that has decoded, and the way to its pixels at each placement."""

    placements: tuple[Placement, ...]
    plain: bool
    orientation: int
    resize_to: Callable[[Placement], Image.Image]
    # The whole of it, not yet turned, and `shrink` times smaller than in the file.
    whole: Image.Image
    findings: Finding
    shrink: int = 1
    peak: float = 0


def render(data: bytes, settings: PixelSettings) -> Rendered:
    """Decode once, and make a value for each size. A bad image raises Rejected."""
    kind = identify(data)
    with reject_if_too_large(), configure_pillow(kind, settings.max_pixels):
        fast.reuse_freed_memory()
        if kind == "JPEG":
            data = jpeg.with_end_marker(data)
        picture = _load_jpeg(data, settings) if kind == "JPEG" else _load(data, kind, settings)
        return _make_values(picture, data, codec_for(kind, settings), settings)


def render_pixels(image: Image.Image, settings: PixelSettings) -> Rendered:
    """The same for upright pixels that have no file."""
    with reject_if_too_large():
        picture = _place(Decoded(image, 1, False, Finding.NONE), "", settings, 1)
        return _make_values(picture, b"", codec_for("", settings), settings)


def _make_values(picture: Picture, data: bytes, codec: str, settings: PixelSettings) -> Rendered:
    placements = picture.placements
    values, thumbnail, findings = [], None, picture.findings
    for placement in placements:
        if _keeps_bytes(picture.plain, placement, settings):
            strips = settings.codec == "keep" and settings.metadata == "strip"
            values.append(strip_metadata(data, picture.orientation) if strips else data)
            findings |= Finding.NONE if values[-1] == data else Finding.METADATA_REMOVED
            continue
        check_fits(placement.size, codec)
        image = picture.resize_to(placement)
        values.append(encode(image, codec, settings.quality, exact=settings.exact))
        if not thumbnail and settings.mode != "crop" and max(placement.size) >= thumbnails.LEAST_RESULT:
            thumbnail = thumbnails.from_resized(image, placement)
    thumbnail = thumbnail or thumbnails.from_source(picture.whole, placements[0], picture.shrink)
    findings |= check_exposure(thumbnail, picture.whole)
    width, height = placements[0].original
    if settings.codec == "copy":  # nothing was turned
        in_file = (height, width) if placements[0].orientation > 4 else (width, height)
        placements = compute_placements(in_file, 1, settings)
    if any(placement.enlarged for placement in placements):
        findings |= Finding.ENLARGED
    if any(placement.padded for placement in placements):
        findings |= Finding.PADDED
    return Rendered(
        tuple(values), width, height, findings, placements, picture.orientation, thumbnail, picture.peak
    )


def load(data: bytes, settings: PixelSettings) -> Picture:
    """Decode a file. A bad image raises Rejected."""
    kind = identify(data)
    with reject_if_too_large(), configure_pillow(kind, settings.max_pixels):
        return (
            _load_jpeg(jpeg.with_end_marker(data), settings)
            if kind == "JPEG"
            else _load(data, kind, settings)
        )


def preview(data: bytes, edge: int, orientation: Orientation) -> tuple[Image.Image, Size]:
    """The whole picture with at most this long an edge, and its full size. A bad image raises Rejected."""
    picture = load(data, PixelSettings(mode="long_edge", sizes=(edge,), orientation=orientation, codec="raw"))
    with reject_if_too_large():
        return picture.resize_to(picture.placements[0]), picture.placements[0].original


def _keeps_bytes(plain: bool, placement: Placement, settings: PixelSettings) -> bool:
    return settings.codec == "copy" or (settings.codec == "keep" and plain and placement.unchanged)


def codec_for(kind: str, settings: PixelSettings) -> str:
    """For a file of that kind whose own bytes are not kept."""
    return settings.codec if settings.codec != "keep" else "jpeg" if kind == "JPEG" else "png"


def _load_jpeg(data: bytes, settings: PixelSettings) -> Picture:
    header = jpeg.read_header(data)
    check_pixels(header.width, header.height, settings.max_pixels)
    orientation = orientation_in(header.metadata)
    placements = compute_placements((header.width, header.height), orientation, settings)
    profile = plan_conversion(header.profile, {1: "L", 4: "CMYK"}.get(header.channels, "RGB"), settings)
    plain = (
        settings.codec == "keep"
        and header.channels == 3
        and not profile.transform
        and pillow_opens(data, "JPEG")
    )
    only_checked = all(_keeps_bytes(plain, placement, settings) for placement in placements)

    if header.channels == 4 or not (only_checked or fast.supports(settings)):
        jpeg.is_whole(data, header)
        return _load(data, "JPEG", settings, orientation)
    shrink = thumbnails.decode_shrink(placements[0]) if only_checked else fast.decode_shrink(placements)
    pixels = jpeg.decode(data, header, "RGBX", shrink)
    if pixels is None:
        return _load(data, "JPEG", settings, orientation)
    image = profile.apply(fast.as_image(pixels))
    resize = partial(fast.resize, image, name=settings.filter, shrink=shrink)
    return Picture(placements, plain, orientation, resize, image, profile.finding, shrink)


def _load(data: bytes, kind: str, settings: PixelSettings, orientation: int | None = None) -> Picture:
    decoded = decode(data, kind, settings)
    return _place(decoded, kind, settings, orientation or decoded.orientation)


def _place(decoded: Decoded, kind: str, settings: PixelSettings, orientation: int) -> Picture:
    placements = compute_placements(decoded.image.size, orientation, settings)
    plain = decoded.plain and kind in _KEPT_FORMATS
    image, findings = exact.flatten(decoded.image, settings.alpha), decoded.findings
    blends = (
        decoded.image.mode == "RGBA" and settings.alpha in ("white", "black") and settings.codec != "copy"
    )
    if blends and decoded.image.getchannel("A").getextrema() != (255, 255):
        findings |= Finding.BLENDED
    resize: Callable[[Placement], Image.Image]
    if fast.supports(settings) and image.mode == "RGB":
        resize = partial(fast.resize, image, name=settings.filter)
    else:
        resize = partial(
            exact.resize, exact.apply_orientation(image, placements[0].orientation), settings=settings
        )
    return Picture(placements, plain, orientation, resize, image, findings, peak=decoded.peak)
