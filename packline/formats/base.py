"""What a format must say about itself. Packing, checking, repair and reading are built on this alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from packline.core.errors import DataError

if TYPE_CHECKING:
    from packline.core.items import Id, Record, Text
    from packline.core.pixel_settings import Codec, Mode
    from packline.core.recipe.model import ResolvedRecipe
    from packline.formats.containers.base import Container, ContainerWriter, Entry

# Plain JSON data that says how one store is laid out. "labels" has its sizes as text, or "full".
Options = dict[str, Any]
FULL = "full"


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    """A format's defaults, and what it cannot hold."""

    mode: Mode = "cover"
    sizes: tuple[int, ...] = ()
    codec: Codec = "jpeg"
    jpeg_quality: int = 95
    keeps_unsized: bool = False  # with no size, the default codec is `keep`
    fixed_codec: bool = False
    fixed_resize: bool = False  # always `mode`, by albumentations
    several_sizes: bool = False
    holds_alpha: bool = True
    holds_arrays: bool = False
    # The only fields that its own readers get. None: every field, of any type.
    only_fields: frozenset[str] | None = None
    keyed_by_id: bool = False
    output_keys: frozenset[str] = frozenset()  # the recipe's `output` keys that only some formats take
    companion: bool = False  # lies beside another format's stores, and does not stand in for them


class Contents(Protocol):
    """What is about to be packed into one store."""

    @property
    def array_layout(self) -> Mapping[str, Mapping[str, Any]] | None: ...

    def ids(self) -> Iterator[Id]: ...

    def fields(self) -> Iterator[dict[str, Any]]: ...

    def source_has_captions(self) -> bool: ...

    def warn(self, message: str) -> None: ...


def size_names(recipe: ResolvedRecipe) -> list[str]:
    return [str(size) for size in recipe.resize.size] or [FULL]


class FormatReader(ABC):
    """One store. A record's keys start with those of its images, in the order of the sizes."""

    # The key that tells the format's own reader how many records there are.
    count_key: ClassVar[str | None] = None

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.options = options
        self.sizes: list[str] = options["labels"]

    @abstractmethod
    def open_container(self) -> Container: ...

    @cached_property
    def container(self) -> Container:
        return self.open_container()

    def fetch(self, key: str) -> bytes:
        value = self.container.get(key)
        if value is None:
            raise DataError(f"{self.path} has no key {self.key_text(key)}: `packline scan` lists the holes.")
        return value

    def image(self, value: bytes) -> bytes:
        """The encoded image within the value of an image key."""
        return value

    def unpack(self, image: bytes, *, alpha: bool = False) -> dict[str, Any]:
        """What a reader hands out for an image."""
        from packline.imaging.stored import decode_stored

        return {"image": decode_stored(image, alpha=alpha)}

    def array_layout(self) -> dict[str, dict[str, Any]] | None:
        """Set for a store of arrays. What stands for its images is then a serialized Example."""
        return None

    def key_text(self, key: str) -> str:
        """A key as reports show it."""
        return key

    def explain(self, bad_keys: Iterable[str]) -> list[str]:
        """Sentences about the larger parts of the store that these keys belong to."""
        return []

    # Reading with no index

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def keys_at(self, position: int) -> list[str]: ...

    def details(self, position: int) -> dict[str, Any]:
        """A record's id and fields."""
        return {"id": position}

    def closing_keys(self) -> Iterable[str]:
        """The keys that the store should have besides its records'."""
        return [self.count_key] if self.count_key else []

    def check_closing(self, key: str) -> None:
        """Raise DataError if the value of a closing key would fail the format's own reader."""
        if key == self.count_key and not self.fetch(key).strip().isdigit():
            raise DataError(f"{self.key_text(key)} in {self.path} is no number.")

    def declared_count(self) -> int | None:
        value = self.container.get(self.count_key) if self.count_key else None
        return int(value) if value and len(value) < 12 and value.strip().isdigit() else None

    def texts(self) -> Iterator[Text]:
        return iter(())


class FormatWriter(ABC):
    """Says which keys and values one store gets."""

    rules: ClassVar[Rules] = Rules()

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.options = options

    @classmethod
    def store_name(cls, split: str) -> str:
        return split

    @classmethod
    def choose_options(cls, recipe: ResolvedRecipe, split: str, contents: Contents) -> Options:
        """Raise UsageError if the contents cannot go into this format."""
        return {"labels": size_names(recipe)}

    @abstractmethod
    def open_container(self) -> ContainerWriter: ...

    @abstractmethod
    def entries(self, position: int, record: Record) -> list[Entry]: ...

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterable[Entry]:
        """The keys that belong to no record, such as `length`."""
        return ()

    def from_arrays(self, data: bytes) -> bytes:
        """With `rules.holds_arrays`: what stands for the image of an item that holds arrays. Raises Rejected."""
        return data

    def owns(self, name: str) -> bool:
        """Whether a file in the store's folder, by its relative name, is part of the store."""
        return name in ("data.mdb", "lock.mdb")

    def would_read(self, name: str) -> bool:
        """Whether the format's own reader would take such a file in the store's folder for data."""
        return self.owns(name)


@dataclass(frozen=True)
class Format:
    # The options of each store of this format at a path that has no manifest. "split" may name its split.
    detect: Callable[[Path], list[Options]]
    reader: type[FormatReader]
    writer: type[FormatWriter] | None = None
