"""The interface of a layout: it recognises a source, and parses it into items."""

import enum
import functools
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

from pydantic import BaseModel, ConfigDict

from packline.core.bundles import join_bundle
from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import ListingEntry
from packline.core.lazy import Lazy
from packline.core.links import is_linked
from packline.core.recipe.source import SourceSettings
from packline.sources.builder import DatasetBuilder
from packline.sources.probe import SourceProbe
from packline.storage.trees.base import Location, Skip
from packline.storage.trees.opening import is_archive, open_tree
from packline.storage.trees.roots import require


class Confidence(enum.IntEnum):
    FILE_NAMES = 1  # such as images in folders, or a file's suffix
    LIST = 2  # a table that names the images, which any dataset may have beside its labels
    CONTENT = 3  # label files or data files that parse
    STORE = 4
    DESCRIPTION = 5  # a file that describes the dataset
    RECIPE = 6  # an option that only makes sense for this layout


class Match(NamedTuple):
    confidence: Confidence
    # Completes "it could be yolo (...)", as in "it has data.yaml".
    evidence: str


class LayoutOptions(BaseModel):
    """A layout's own recipe keys. Users write them under `source`, beside those that all layouts have."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True, defer_build=True)


class ObjectOptions(LayoutOptions):
    # None reads what is there.
    instances: bool | None = None
    masks: bool | None = None
    keypoints: bool | None = None


class Layout(ABC):
    """It is made once to list the source, and once in each worker to read, so making one must do no work."""

    Options: ClassVar[type[LayoutOptions]] = LayoutOptions
    # Whether every file under the path is the source's, so that the output cannot have that same path.
    fills_folder: ClassVar[bool] = True
    # Whether the source may be one file, such as a table.
    takes_a_file: ClassVar[bool] = True
    # Whether it reads only from a local disk. A source at a URL is then downloaded first.
    needs_local_copy: ClassVar[bool] = False
    # Whether listing takes far longer than a look at each file's size and time, and reads nothing outside its folder.
    caches_listing: ClassVar[bool] = False

    def __init__(self, path: Location, settings: SourceSettings) -> None:
        self.path, self.settings = path, settings
        self.options: Any = self.Options.model_validate(settings.options)
        self.tree = Lazy(lambda: open_tree(self.root(), encoding=settings.encoding, work=self.work_folder))

    @classmethod
    @abstractmethod
    def detect(cls, probe: SourceProbe) -> Match | None: ...

    @abstractmethod
    def scan(self, dataset: DatasetBuilder) -> Iterable[ListingEntry]:
        """Yield the items, in the same order on every run."""

    def root(self) -> Location:
        """Return the folder or archive that the items' paths are relative to."""
        if self.path.is_dir() or is_archive(self.path):
            return self.path
        if not self.takes_a_file:
            raise UsageError(f"{self.path} is no folder, zip or tar: give the folder of the images.")
        return self.path.parent

    @property
    def work_folder(self) -> str:
        """Where files may be unpacked. Outside a run it lasts as long as the process."""
        return getattr(self.settings, "work", None) or _make_temporary_folder().name

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        """`skip` holds packline's own output, which may lie within the source."""
        require(self.path)
        tree = Lazy(lambda: open_tree(self.root(), skip, self.settings.encoding, self.work_folder))
        return DatasetBuilder(tree, self.settings, skip).collect(self.scan)

    def read(self, location: Any, fingerprint: str) -> bytes:
        """Return an item's bytes. By default a location is a file's path, or a path for each of its pictures.

        Raise Rejected if the item is at fault, and OSError for a temporary failure. At a URL, many threads call this.
        """
        if is_linked(fingerprint):  # only the download stage asks a host, and it keeps no original
            raise Rejected(Reason.MISSING, "it has to be downloaded again")
        if not isinstance(location, dict):
            return self.tree().read(location, self.settings.max_bytes)
        parts = {name: self.tree().read(path, self.settings.max_bytes) for name, path in location.items()}
        return join_bundle(parts.pop("image"), parts)

    @classmethod
    def name_source_file(cls, location: Any) -> str | None:
        """Return the file that holds an item's image. Of a location that is a list, that is its texts."""
        name = location.get("image") if isinstance(location, dict) else location
        parts = name if isinstance(name, list) else [name]
        return "/".join(part for part in parts if part and isinstance(part, str)) or None

    def prefetch(self, location: Any) -> None:
        """Start fetching an item that will be read soon. It must neither wait nor fail."""
        for path in location.values() if isinstance(location, dict) else [location]:
            if isinstance(path, str):
                self.tree().prefetch(path)

    def suggest_options(self) -> dict[str, Any]:
        """Return the options that `packline init` should write into a recipe."""
        return {}


@functools.cache
def _make_temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="packline-")
