"""What a format must say about itself. Packing, checking, repair and reading are built on this alone."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar

from packline.core.bundles import join_bundle, split_bundle
from packline.core.errors import DataError

if TYPE_CHECKING:
    from packline.core.items import Id, Record, SkippedFile, StoredRecord, Text
    from packline.core.pixel_settings import Codec, Mode
    from packline.core.recipe.model import ResolvedRecipe
    from packline.core.schema import Schema
    from packline.formats.containers.base import Container, ContainerWriter, Entry

# Plain JSON data that says how one store is laid out. "labels" has its sizes as text, or "full".
Options = dict[str, Any]
FULL = "full"
# Where a format has fixed columns, this one holds as JSON what steps add.
STEP_FIELDS = "step_fields"
T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class FormatCapabilities:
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
    holds_parts: bool = False
    needs_boxes: bool = False
    first_label: int | None = None  # its classes count from this, with no gap
    needs_valid: bool = False
    # The only fields that its own readers get. None: every field, of any type.
    only_fields: frozenset[str] | None = None
    keyed_by_id: bool = False
    shuffles_train: bool = False
    # A folder of the output whose every file its readers take for data.
    shared_folder: str | None = None
    output_keys: frozenset[str] = frozenset()  # the recipe's `output` keys that only some formats take
    companion: bool = False  # lies beside another format's stores, and does not stand in for them


class Contents(Protocol):
    """What is about to be packed into one store."""

    @property
    def array_layout(self) -> Mapping[str, Mapping[str, Any]] | None: ...

    @property
    def schema(self) -> Schema: ...

    @property
    def classes(self) -> list[list[Any]]: ...

    def ids(self) -> Iterator[Id]: ...

    def fields(self) -> Iterator[dict[str, Any]]: ...

    def whole_source(self) -> Iterator[dict[str, Any]]:
        """The id and fields of the items of every split."""

    def source_suffixes(self) -> set[str]: ...

    def has_all_parts(self) -> bool: ...

    def source_has_captions(self) -> bool: ...

    def has_steps(self) -> bool:
        """Whether records may get fields that are not known yet."""

    def warn(self, message: str) -> None: ...


def size_names(recipe: ResolvedRecipe) -> list[str]:
    return [str(size) for size in recipe.resize.size] or [FULL]


class FormatReader(ABC):
    """One store. A record's keys start with its image's at each size, and then each part's, if it has own keys."""

    # The key that tells the format's own reader how many records there are.
    count_key: ClassVar[str | None] = None

    # Or else they lie in the image's value.
    parts_have_keys: ClassVar[bool] = False

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.options = options
        self.sizes: list[str] = options["labels"]
        self.picture_keys = len(self.sizes) * (1 + len(options.get("parts", ())) * self.parts_have_keys)

    @property
    def parts(self) -> Mapping[str, str]:
        """The type of each picture that records have besides `image`."""
        parts: Mapping[str, str] = self.options.get("parts", {})
        return parts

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
        """The encoded image, or the bundle, within the value of an image key."""
        return value

    def of_size(self, keys: Sequence[T], size: int) -> Sequence[T]:
        """Those of a record's keys that hold its pictures at one size."""
        return keys[size : self.picture_keys : len(self.sizes)]

    def picture(self, values: Sequence[bytes]) -> bytes:
        """The image or the bundle, from the values of those keys."""
        if len(values) == 1:
            return self.image(values[0])
        return join_bundle(
            values[0], {name: one for name, one in zip(self.parts, values[1:], strict=True) if one}
        )

    def unpack(self, image: bytes, *, alpha: bool = False) -> dict[str, Any]:
        """What a reader hands out for an image."""
        from packline.imaging.stored import decode_record

        return decode_record(image, self.parts, alpha=alpha)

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

    def passed_over(self) -> Iterator[SkippedFile]:
        """What the store holds that is in no record."""
        return iter(())


class PublishedStore(NamedTuple):
    split: str
    place: str  # its path within the output
    options: Options
    has_links: bool  # object storage has none
    shards: int


class Link(NamedTuple):
    """To a path within the output. In object storage a file is copied instead."""

    target: str
    is_file: bool = False


class Card(NamedTuple):
    """A dataset card. packline sets these keys of its front matter, and the rest is the user's to edit."""

    keys: dict[str, Any]
    first_text: str


Shared = bytes | Link | Card


class FormatWriter(ABC):
    """Says which keys and values one store gets."""

    capabilities: ClassVar[FormatCapabilities] = FormatCapabilities()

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

    def listing_entries(self, records: Iterator[StoredRecord]) -> Iterable[Entry]:
        """Closing keys that list the records, such as an annotation file."""
        return ()

    @classmethod
    def shared_files(cls, stores: Sequence[PublishedStore]) -> Mapping[str, Shared]:
        """What lies in the output beside this format's stores and leads its readers to them, by name."""
        return {}

    def pictures(self, record: Record) -> list[bytes]:
        """The record's images, and then each part at each size. One that it lacks is empty."""
        if "parts" not in self.options:
            return list(record.images)
        images, parts = zip(*map(split_bundle, record.images), strict=True)
        return [*images, *(own.get(name, b"") for name in self.options["parts"] for own in parts)]

    def from_arrays(self, data: bytes) -> bytes:
        """With `capabilities.holds_arrays`: what stands for the image of an item that holds arrays. Raises Rejected."""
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
