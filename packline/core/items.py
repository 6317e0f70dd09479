"""What a source is, and what it yields while it is listed."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from packline.core.errors import Rejected
from packline.storage.remote_path import RemotePath

if TYPE_CHECKING:
    from packline.core.recipe.model import SourceSettings

Id = str | int
Location = Path | RemotePath
# packline's own output: resolved paths, and URLs.
Skip = frozenset[Path | str]


@dataclass(slots=True, kw_only=True)
class Item:
    """One record to be. Everything but `problem` is plain JSON data."""

    id: Id
    # Whatever `Source.read` needs to find the bytes, relative to the source.
    location: Any = None
    # Changes when the bytes change, and only then: never a container's time.
    fingerprint: str = ""
    size: int = 0
    # The source's own split. It becomes part of a file name, so it matches `[a-z0-9][a-z0-9_-]*`.
    split: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    # Set when the listing already shows that the item is bad. It is then never read.
    problem: Rejected | None = None


@dataclass(frozen=True, slots=True)
class Text:
    """A text with an id of its own, which may name any number of images, or none."""

    split: str | None
    id: Id
    text: str
    image_ids: tuple[Id, ...]


@dataclass(frozen=True, slots=True)
class Ignored:
    """Stray files: counted, not packed."""

    count: int = 1


@dataclass(frozen=True, slots=True)
class Notice:
    """Something the user should hear. It reaches the report's warnings."""

    message: str


@dataclass(frozen=True, slots=True)
class ArrayLayout:
    """Says that the items are `.npz` files of this TFRecord layout, and not images."""

    layout: Mapping[str, Mapping[str, Any]]


Listed = Item | Text | Ignored | Notice | ArrayLayout


class Source(Protocol):
    """Built once to list, and once in each worker to read, so building one does no work."""

    # Whether every file under the path is the source's, so that no output may be written at that very path.
    fills_folder: ClassVar[bool]

    def __init__(self, path: Location, settings: "SourceSettings") -> None: ...

    @staticmethod
    def recognises(path: Location) -> bool:
        """Whether `kind: auto` should pick this source for a path that exists."""

    def list_items(self, skip: Skip) -> Iterator[Listed]:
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
