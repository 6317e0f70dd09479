"""A quick look into a folder or a zip, for telling its layout. It lists little, however large the source is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from packline.core.errors import DataError, Rejected
from packline.core.own_files import MANIFEST, MANIFEST_START
from packline.core.splits import split_of_folder
from packline.storage.backend import storage_for
from packline.storage.trees.base import File, Location, Tree, is_junk
from packline.storage.trees.zip import is_zip, open_tree

_NAMES, _FOLDERS, _DEPTH = 2000, 40, 4
_HEAD_BYTES = 1 << 16
_TELLING = re.compile(
    r"(?i)images?|labels?|annotations?|jpegimages|segmentationclass|voc.*|data|obj_\w+_data"
)


class Glance:
    def __init__(self, path: Location) -> None:
        self.tree: Tree = open_tree(path)
        # The first files of the top folder (""), and of those below it that may tell something ("a/b/").
        self.files: dict[str, list[str]] = defaultdict(list)
        with suppress(DataError):
            if is_zip(path):
                for file in self.tree.files():
                    if isinstance(file, File):
                        folder, slash, name = file.path.rpartition("/")
                        self.files[folder + slash].append(name)
            elif path.is_dir():
                self._look(path)

    def _look(self, root: Location) -> None:
        waiting = [""]
        for folder in islice(waiting, _FOLDERS):
            names = sorted(name for name in islice(_names(root / folder), _NAMES) if not is_junk(name))
            inner = [name for name in names if name.endswith("/")]
            self.files[folder] = [name for name in names if not name.endswith("/")]
            if folder.count("/") < _DEPTH:
                telling = (name for name in inner if _TELLING.fullmatch(name[:-1]) or split_of_folder(name))
                waiting += [folder + name for name in (inner if len(inner) == 1 else telling)]

    def paths(self, *endings: str) -> Iterator[str]:
        for folder, names in list(self.files.items()):
            yield from (folder + name for name in names if name.lower().endswith(endings))

    def head(self, path: str) -> bytes:
        """Without zeros, so that ASCII words are found in wide encodings too."""
        with suppress(Rejected), self.tree.open(path) as file:
            return file.read(_HEAD_BYTES).replace(b"\0", b"")
        return b""

    @property
    def is_output(self) -> bool:
        return MANIFEST in self.files[""] and bool(MANIFEST_START.match(self.head(MANIFEST)))


def _names(folder: Location) -> Iterator[str]:
    """Those of folders end in a slash."""
    if not isinstance(folder, Path):
        yield from (one.name for one in islice(storage_for(folder.url).level(folder.url), 1000))
        return
    with suppress(OSError), os.scandir(os.fsencode(folder)) as entries:
        for entry in entries:
            yield entry.name.decode("utf-8", "surrogateescape") + "/" * os.path.isdir(entry)
