"""What a source is."""

import functools
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from packline.core.items import ListingEntry
from packline.storage.trees.base import Location, Skip

if TYPE_CHECKING:
    from packline.core.recipe.source import SourceSettings


class Source(Protocol):
    """Built once to list, and once in each worker to read, so building one does no work."""

    # Whether every file under the path is the source's, so that no output may be written at that very path.
    fills_folder: ClassVar[bool]

    def __init__(self, path: Location, settings: "SourceSettings") -> None: ...

    @staticmethod
    def recognises(path: Location) -> bool:
        """Whether `kind: auto` should pick this source for a path that exists."""

    def list_items(self, skip: Skip) -> Iterator[ListingEntry]:
        """Yield everything in the same order on every run."""

    def read(self, location: Any, fingerprint: str) -> bytes:
        """Return an item's bytes. Raise Rejected if the item is at fault, OSError for a passing fault.

        At a URL, many threads call this at once.
        """


class Prefetching(ABC):
    """A source whose reads are quicker when it is told of them early."""

    @abstractmethod
    def prefetch(self, location: Any) -> None:
        """A hint: it does not wait for the bytes, and never fails for the item's sake."""


class HasAnnotations(ABC):
    """A source that takes `source.instances` and `source.masks`."""

    @abstractmethod
    def has_objects(self) -> bool:
        """Whether, at a glance, there are boxes to ask for."""


def work_of(settings: "SourceSettings") -> str:
    """The folder in which a source may unpack things. Outside a run it lasts as long as the process."""
    return getattr(settings, "work", None) or _own_folder().name


@functools.cache
def _own_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="packline-")
