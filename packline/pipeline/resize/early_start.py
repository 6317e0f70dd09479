"""Resize photos while Prefect loads, on the guess that a first pack of a folder will want them.

A result is known only by its file's bytes and the settings. So a wrong guess wastes idle time, and changes nothing.
"""

import functools
import itertools
import mmap
import os
import pickle
import struct
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from packline.core.errors import PacklineError, Rejected
from packline.core.own_files import MANIFEST
from packline.core.pixel_settings import PixelSettings
from packline.core.recipe.model import ResolvedRecipe
from packline.dataset.digests import pixel_settings
from packline.dataset.hashing import checksum, content_hash
from packline.dataset.output_folder import OutputFolder
from packline.sources.sniffing import has_image_suffix
from packline.storage.urls import is_url
from packline.workers.cores import usable_cores
from packline.workers.crash_marker import CrashMarker
from packline.workers.fork_server import ForkServer
from packline.workers.pool import Pool

if TYPE_CHECKING:
    from packline.imaging.render import Rendered

_LARGEST_FILE = 32 << 20  # a larger one would still be under way when the resize stage begins
# Each early worker fills a region of its own, so none needs a lock. One caught half-written fails its checksum.
_REGIONS, _REGION_BYTES = 8, 24 << 20
_HEADER = struct.Struct("32s8sQ")  # the file's hash, and the result's checksum and length
# The fork server loads this module, so all its workers share these pages. The last byte says that resizing has begun.
_shared = mmap.mmap(-1, _REGIONS * _REGION_BYTES + 1)


def start_early_resize(forks: ForkServer, recipe: ResolvedRecipe) -> None:
    """They end when the resize stage begins, or with the fork server."""
    output, source = OutputFolder(Path(recipe.output.path), recipe.output.single), recipe.source.path
    is_first = not (
        is_url(recipe.output.path) or any(map(os.path.exists, (output.work, output.home / MANIFEST)))
    )
    is_plain = not (recipe.augment or recipe.code or recipe.tile or recipe.split.limit or recipe.run.cluster)
    if not (is_first and is_plain and os.path.isdir(source)):
        return
    regions = min(_REGIONS, usable_cores() - 1, recipe.run.workers or _REGIONS)

    def work(region: int) -> None:
        with suppress(PacklineError, OSError), closing(Pool(1, recipe.run.image_seconds, forks)) as worker:
            worker.run(resize_ahead, source, pixel_settings(recipe), region, regions)

    for region in range(regions):
        threading.Thread(target=work, args=(region,), daemon=True).start()


def _list_photos(folder: str) -> Iterator[os.DirEntry[str]]:
    """Unlike `os.walk`, this lists no more of a large folder than is used."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _list_photos(entry.path)
            elif has_image_suffix(entry.name) and entry.is_file():
                yield entry


def resize_ahead(
    marker: CrashMarker, folder: str, settings: PixelSettings, region: int, regions: int
) -> None:
    from packline.imaging.render import render

    if marker.suspect:  # the resize stage will find out why
        return
    os.nice(19)
    at = region * _REGION_BYTES
    for photo in itertools.islice(_list_photos(folder), region, None, regions):
        marker.begin(0)
        if _shared[-1] or photo.stat().st_size > _LARGEST_FILE:
            return
        with suppress(Rejected):
            data = Path(photo.path).read_bytes()
            result, start = pickle.dumps((settings, render(data, settings))), at + _HEADER.size
            if start + len(result) > (region + 1) * _REGION_BYTES:
                return
            _shared[start : start + len(result)] = result
            _HEADER.pack_into(_shared, at, content_hash(data).encode(), checksum(result), len(result))
            at = start + len(result)


@functools.cache
def _index_results() -> dict[bytes, tuple[slice, bytes]]:
    _shared[-1] = 1
    places = {}
    for at in range(0, _REGIONS * _REGION_BYTES, _REGION_BYTES):
        end = at + _REGION_BYTES - _HEADER.size
        while at <= end and (label := _HEADER.unpack_from(_shared, at))[-1]:
            file_hash, expected, length = label
            at += _HEADER.size + length
            places[file_hash] = slice(at - length, at), expected
    return places


def find_early_result(file_hash: str, settings: PixelSettings) -> "Rendered | None":
    place = _index_results().get(file_hash.encode())
    if not place or checksum(result := _shared[place[0]]) != place[1]:
        return None
    pair: tuple[PixelSettings, Rendered] = pickle.loads(result)
    return pair[1] if pair[0] == settings else None
