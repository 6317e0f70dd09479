"""A record's other pictures go where its image went: label maps, and photos of any scale."""

import dataclasses
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from PIL import Image

from packline.core.bundles import join_bundle, split_bundle
from packline.core.errors import Reason, Rejected, UnknownOrientation
from packline.core.pixel_settings import PartSettings, PixelSettings
from packline.core.schema import FieldType
from packline.imaging import render
from packline.imaging.encode import check_fits, encode
from packline.imaging.geometry import Placement, Size, orient_size
from packline.imaging.guards import configure_pillow, reject_if_too_large
from packline.imaging.label_maps import LabelMap, decode_label_map
from packline.imaging.signatures import identify
from packline.imaging.stored import decode_stored


def render_item(data: bytes, settings: PixelSettings, parts: PartSettings) -> render.Rendered:
    """Each value is a bundle, if the item has any of the parts."""
    image, given = split_bundle(data)
    return add_parts(render.render(image, settings), given, settings, parts)


def add_parts(
    rendered: render.Rendered, given: Mapping[str, bytes], settings: PixelSettings, parts: PartSettings
) -> render.Rendered:
    made: dict[str, list[bytes]] = {}
    for name in (name for name in parts.types if name in given):
        with guard_part(name, given[name], settings):
            if parts.types[name] == FieldType.LABEL_MAP:
                labels = load_label_map(
                    given[name], rendered.placements[0], rendered.orientation, settings, parts
                )
                if parts.values and name == parts.class_map:
                    labels = labels.replace_values(dict(parts.values), parts.ignore_label)
                made[name] = [labels.resize(one, parts.ignore_label).encode() for one in rendered.placements]
            else:
                made[name] = list(_render_photos(given[name], rendered, settings))
    if not made:
        return rendered
    values = (
        join_bundle(value, {name: own[size] for name, own in made.items()})
        for size, value in enumerate(rendered.values)
    )
    return dataclasses.replace(rendered, values=tuple(values))


@contextmanager
def guard_part(name: str, data: bytes, settings: PixelSettings) -> Iterator[None]:
    """Apply the limits, and name the part in whatever is wrong with it."""
    try:
        with reject_if_too_large(), configure_pillow(identify(data), settings.max_pixels):
            yield
    except Rejected as error:
        raise Rejected(error.reason, f"in its {name}, {error.detail}") from None


def check_proportions(size: Size, original: Size) -> None:
    """Each edge may have been rounded to a whole pixel."""
    if abs(size[0] * original[1] - size[1] * original[0]) > max(sum(size), sum(original)):
        raise _size_mismatch(size, original)


def _size_mismatch(size: Size, original: Size) -> Rejected:
    return Rejected(Reason.MALFORMED, "{}x{} does not fit the image's {}x{}".format(*size, *original))


def load_label_map(
    data: bytes, first: Placement, tag: int, settings: PixelSettings, parts: PartSettings
) -> LabelMap:
    """Decode it, and turn it as its image was turned. `tag` is the image's EXIF orientation."""
    labels = decode_label_map(data, settings.max_pixels, settings.page)
    labels = labels if parts.colors is None else labels.to_indexes(parts.colors)
    in_file = orient_size(first.original, first.orientation)
    is_upright = labels.orientation != 1 or parts.upright
    labels = labels.orient(labels.orientation)
    fitting = [
        turn for turn in ((tag, 1) if is_upright else (1, tag)) if orient_size(in_file, turn) == labels.size
    ]
    if not fitting:
        raise _size_mismatch(labels.size, first.original)
    if is_upright is None and len(set(fitting)) > 1:
        raise UnknownOrientation
    if fitting[0] != first.orientation:
        # Back to the file's pixels. All turns but the two quarter turns undo themselves.
        labels = labels.orient({6: 8, 8: 6}.get(fitting[0], fitting[0])).orient(first.orientation)
    return labels


def _render_photos(data: bytes, rendered: render.Rendered, settings: PixelSettings) -> Iterator[bytes]:
    is_resized = any(at.size != at.original or at.resized for at in rendered.placements)
    codec = "raw" if is_resized else settings.codec
    whole = render.render(data, dataclasses.replace(settings, mode="none", sizes=(), codec=codec))
    check_proportions(whole.placements[0].original, rendered.placements[0].original)
    for placement in rendered.placements:
        if not is_resized:
            yield whole.values[0]
            continue
        pixels = decode_stored(whole.values[0], alpha=not whole.values[0].startswith(b"P6"))
        image = _resize_at_own_scale(Image.fromarray(pixels), placement, settings)
        check_fits(image.size, kind := render.codec_for(identify(data), settings))
        yield encode(image, kind, settings.quality, exact=settings.exact)


def _resize_at_own_scale(image: Image.Image, placement: Placement, settings: PixelSettings) -> Image.Image:
    scale = image.width / placement.original[0], image.height / placement.original[1]
    left, top, right, bottom = (round(edge * scale[at % 2]) for at, edge in enumerate(placement.visible_box))
    kept = [min(edge * scale[at % 2], image.size[at % 2]) for at, edge in enumerate(placement.kept)]
    name = "bilinear" if settings.filter == "albumentations" else settings.filter
    visible = image.resize(
        (max(1, right - left), max(1, bottom - top)),
        Image.Resampling[name.upper()],
        (kept[0], kept[1], kept[2], kept[3]),
    )
    width, height = (max(1, round(edge * by)) for edge, by in zip(placement.size, scale, strict=True))
    canvas = Image.new(image.mode, (width, height))
    canvas.paste(visible, (left, top))
    return canvas
