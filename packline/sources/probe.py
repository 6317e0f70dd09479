"""A quick look into a folder or an archive, for telling its layout. It lists little, however large the source is."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from packline.core.errors import DataError, Rejected
from packline.core.own_files import MANIFEST, MANIFEST_START
from packline.core.splits import parse_split_folder
from packline.sources.sniffing import has_image_suffix
from packline.storage.backend import get_storage
from packline.storage.trees.base import File, Location, Tree, is_junk, stem_of
from packline.storage.trees.opening import is_archive, open_tree
from packline.storage.trees.tar import is_tar

_NAMES, _FOLDERS, _DEPTH = 2000, 40, 4
_HEAD_BYTES = 1 << 16
_TELLING = re.compile(
    r"(?i)images?|labels?|annotations?|jpegimages|segmentationclass|voc.*|data|obj_\w+_data"
)


class SourceProbe:
    def __init__(self, path: Location) -> None:
        self.tree: Tree = open_tree(path)
        # The first files of the top folder (""), and of those below it that may tell something ("a/b/").
        self.files: dict[str, list[str]] = defaultdict(list)
        with suppress(DataError):
            if is_archive(path):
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
                telling = (
                    name for name in inner if _TELLING.fullmatch(name[:-1]) or parse_split_folder(name)
                )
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


def holds_a_folder(path: Location) -> bool:
    """Whether it is a tar of a folder. A WebDataset's images lie at the top, or have labels or JSON of their names."""
    if not is_tar(path) or not (
        files := {folder: names for folder, names in SourceProbe(path).files.items() if names}
    ):
        return False
    images = {
        folder + stem_of(name) for folder, names in files.items() for name in names if has_image_suffix(name)
    }
    labels = {
        folder + stem_of(name)
        for folder, names in files.items()
        for name in names
        if name.endswith((".cls", ".json"))
    }
    has_voc = any(name.endswith(".xml") for names in files.values() for name in names)
    return images.isdisjoint(labels) and (has_voc or any(files.keys() - {""}))


def _names(folder: Location) -> Iterator[str]:
    """Those of folders end in a slash."""
    if not isinstance(folder, Path):
        yield from (one.name for one in islice(get_storage(folder.url).level(folder.url), 1000))
        return
    with suppress(OSError), os.scandir(os.fsencode(folder)) as entries:
        for entry in entries:
            yield entry.name.decode("utf-8", "surrogateescape") + "/" * (
                os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            )
