"""Find pairs of photos by their pixels, such as a blurred and a sharp one, whatever their folders are called."""

import io
import re
from typing import TYPE_CHECKING, NamedTuple

from packline.core.errors import Rejected
from packline.core.splits import parse_split_folder
from packline.sources.parts.file_groups import FileGroup, FileGroups
from packline.storage.trees.base import Tree

if TYPE_CHECKING:
    from packline.annotations.geometry import Array

_WORSE = re.compile(
    r"(?i)(?<!no)(?<![a-z])(l[rq]|low|blur|nois[ey]|input|rain|haz[ey]|dark|degrad|short|small)"
)
_BETTER = re.compile(r"(?i)(?<![a-z])(h[rq]|high|sharp|clean|clear|gt|target|ground|long|norain|ref)")
# Forgery detection has classes that look like pairs.
_CLASSES = re.compile(r"(?i)real|fake|stego|tamper|forg|spoof|mask")
_MOST_GROUPS, _LEAST_PAIRS, _MOST_PAIRS, _EDGE = 4, 3, 6, 24
_MOST_BYTES, _MOST_PIXELS = 64 << 20, 64_000_000


class PhotoPairs(NamedTuple):
    groups: list[FileGroup]  # of the second photos
    name: str  # of their field


class _Thumbnail(NamedTuple):
    pixels: int
    values: "Array"  # of mean 0 and length 1
    data: int  # a hash of the file


def _shrink(tree: Tree, path: str) -> _Thumbnail:
    import numpy as np
    from PIL import Image

    from packline.imaging.decode import translate_decode_errors
    from packline.imaging.guards import check_pixels, configure_pillow
    from packline.imaging.signatures import identify

    kind = identify(data := tree.read(path, _MOST_BYTES))
    with configure_pillow(kind, _MOST_PIXELS), translate_decode_errors(data, kind):
        image = Image.open(io.BytesIO(data), formats=[kind])
        check_pixels(*(size := image.size), _MOST_PIXELS)
        image.draft("L", (4 * _EDGE, 4 * _EDGE))
        values = np.asarray(image.convert("F").resize((_EDGE, _EDGE), Image.Resampling.BOX)).ravel()
    values = values - values.mean()
    return _Thumbnail(size[0] * size[1], values / (np.linalg.norm(values) or 1), hash(data))


def _compare(tree: Tree, pairs: list[tuple[str, str]]) -> float | None:
    """If each picture is most like its own namesake, return how many times more pixels the first ones have."""
    import numpy as np

    try:
        sample = [
            (_shrink(tree, a), _shrink(tree, b)) for a, b in pairs[:: 1 + (len(pairs) - 1) // _MOST_PAIRS]
        ]
    except Rejected:
        return None
    likeness = np.array([[one.values @ other.values for _, other in sample] for one, _ in sample])
    fits = (likeness.argmax(1) == np.arange(len(sample))) & (likeness.diagonal() > 0.7)
    are_copies = any(one.data == other.data for one, other in sample)
    return sample[0][0].pixels / sample[0][1].pixels if fits.mean() > 0.8 and not are_copies else None


def find_photo_pairs(tree: Tree, groups: FileGroups) -> PhotoPairs | None:
    firsts = list(groups.ids)[:_MOST_GROUPS]
    for group, partners in (
        (one, own) for one in firsts for own in groups.find_partners_by_level(one, set())
    ):
        if len(partners) != 1:
            continue
        names = [_list_own_folders(group, partners[0]), _list_own_folders(partners[0], group)]
        words = [" ".join(own) for own in names]
        splits = [{found[0] for name in own if (found := parse_split_folder(name))} for own in names]
        pairs = groups.list_pairs(group, partners[0])
        if (
            not all(names)
            or splits[0] != splits[1]
            or _CLASSES.search(" ".join(words))
            or len(pairs) < _LEAST_PAIRS
        ):
            continue
        if ratio := _compare(tree, pairs):
            quality = [bool(_BETTER.search(one)) - bool(_WORSE.search(one)) for one in words]
            second = int((ratio, quality[0]) >= (1, quality[1]))
            own = _list_own_words(*[group, partners[0]][:: -1 if second else 1])
            is_ranked = ratio != 1 or quality[0] != quality[1]
            return PhotoPairs(
                [one for one in groups.ids if own <= _list_words(one)], "lq" if is_ranked else "pair"
            )
    return None


def _list_own_folders(group: FileGroup, other: FileGroup) -> list[str]:
    return [name for name in group.folder if name not in other.folder]


def _list_words(group: FileGroup) -> set[str]:
    """`trainB` has the words train and b."""
    return {
        word.lower()
        for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_A-Za-z]+", "/".join(group.folder))
    }


def _list_own_words(group: FileGroup, other: FileGroup) -> set[str]:
    return _list_words(group) - _list_words(other) or {"/"}
