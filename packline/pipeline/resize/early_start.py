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
from packline.dataset.index import checksum, content_hash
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
# Each early worker fills a shelf of its own, so none needs a lock. One caught half-written fails its checksum.
_SHELVES, _SHELF_BYTES = 8, 24 << 20
_LABEL = struct.Struct("32s8sQ")  # the file's hash, and the result's checksum and length
# The fork server loads this module, so all its workers share these pages. The last byte says that resizing has begun.
_shared = mmap.mmap(-1, _SHELVES * _SHELF_BYTES + 1)


def begin_early_renders(forks: ForkServer, recipe: ResolvedRecipe) -> None:
    """They end when the resize stage begins, or with the fork server."""
    output, source = OutputFolder(Path(recipe.output.path), recipe.output.single), recipe.source.path
    is_first = not (
        is_url(recipe.output.path) or any(map(os.path.exists, (output.work, output.home / MANIFEST)))
    )
    is_plain = not (recipe.augment or recipe.code or recipe.split.limit or recipe.run.cluster)
    if not (is_first and is_plain and os.path.isdir(source)):
        return
    shelves = min(_SHELVES, usable_cores() - 1, recipe.run.workers or _SHELVES)

    def work(shelf: int) -> None:
        with suppress(PacklineError, OSError), closing(Pool(1, recipe.run.image_seconds, forks)) as worker:
            worker.run(fill_shelf, source, pixel_settings(recipe), shelf, shelves)

    for shelf in range(shelves):
        threading.Thread(target=work, args=(shelf,), daemon=True).start()


def _photos_under(folder: str) -> Iterator[os.DirEntry[str]]:
    """Unlike `os.walk`, this lists no more of a large folder than is used."""
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _photos_under(entry.path)
            elif has_image_suffix(entry.name) and entry.is_file():
                yield entry


def fill_shelf(marker: CrashMarker, folder: str, settings: PixelSettings, shelf: int, shelves: int) -> None:
    from packline.imaging.render import render

    if marker.suspect:  # the resize stage will find out why
        return
    os.nice(19)
    at = shelf * _SHELF_BYTES
    for photo in itertools.islice(_photos_under(folder), shelf, None, shelves):
        marker.begin(0)
        if _shared[-1] or photo.stat().st_size > _LARGEST_FILE:
            return
        with suppress(Rejected):
            data = Path(photo.path).read_bytes()
            result, start = pickle.dumps((settings, render(data, settings))), at + _LABEL.size
            if start + len(result) > (shelf + 1) * _SHELF_BYTES:
                return
            _shared[start : start + len(result)] = result
            _LABEL.pack_into(_shared, at, content_hash(data).encode(), checksum(result), len(result))
            at = start + len(result)


@functools.cache
def _places() -> dict[bytes, tuple[slice, bytes]]:
    _shared[-1] = 1
    places = {}
    for at in range(0, _SHELVES * _SHELF_BYTES, _SHELF_BYTES):
        end = at + _SHELF_BYTES - _LABEL.size
        while at <= end and (label := _LABEL.unpack_from(_shared, at))[-1]:
            file_hash, expected, length = label
            at += _LABEL.size + length
            places[file_hash] = slice(at - length, at), expected
    return places


def rendered_early(file_hash: str, settings: PixelSettings) -> "Rendered | None":
    place = _places().get(file_hash.encode())
    if not place or checksum(result := _shared[place[0]]) != place[1]:
        return None
    pair: tuple[PixelSettings, Rendered] = pickle.loads(result)
    return pair[1] if pair[0] == settings else None
