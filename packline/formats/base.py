"""The interface of a format. Packing, verifying, repairing and reading use nothing else of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Protocol, TypeVar

from packline.core.bundles import join_bundle, split_bundle
from packline.core.errors import DataError
from packline.core.items import Id, Record, SkippedFile, StoredRecord, Text
from packline.core.pixel_settings import Codec, Mode
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import Schema
from packline.formats.containers.base import Container, ContainerWriter, Entry
from packline.formats.shared import PublishedStore, Shared

# JSON data that describes one store, and is saved in the manifest.
# packline adds "labels", the image sizes as text, and "parts", the types of a record's other pictures.
Options = dict[str, Any]
FULL = "full"  # the size of an image that was not resized
# In a format with fixed columns, this column holds the fields that steps add, as JSON.
STEP_FIELDS = "step_fields"
T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class FormatCapabilities:
    """A format's defaults, and what it can hold."""

    mode: Mode = "cover"
    sizes: tuple[int, ...] = ()
    codec: Codec = "jpeg"
    jpeg_quality: int = 95
    keeps_unsized: bool = False  # with no size, the default codec is `keep`
    fixed_codec: bool = False
    fixed_resize: bool = False  # always resizes by `mode`, with albumentations
    several_sizes: bool = False
    holds_alpha: bool = True
    holds_arrays: bool = False
    holds_parts: bool = False
    needs_boxes: bool = False
    first_label: int | None = None  # classes are numbered from this, with no gaps
    needs_valid: bool = False
    # The fields that it holds, by name. None means every field, of any type.
    only_fields: frozenset[str] | None = None
    # The annotation types that it holds besides those, each in the field that is named like the type.
    annotation_types: frozenset[str] = frozenset()
    keyed_by_id: bool = False
    shuffles_train: bool = False
    # A folder of the output in which the format's readers treat every file as data.
    shared_folder: str | None = None
    output_keys: frozenset[str] = frozenset()  # which of the optional `output` keys it accepts
    companion: bool = False  # its stores are written beside another format's, and do not replace them

    def list_lost_fields(self, schema: Schema) -> list[str]:
        """Return the fields, other than pictures, that the format cannot hold."""
        if self.only_fields is None:
            return []
        held = {"image", "copy", *schema.parts, *self.only_fields, *self.annotation_types}
        return [name for name in schema.types if name not in held]


class Contents(Protocol):
    """What is about to be packed into one store."""

    recipe: ResolvedRecipe
    split: str
    schema: Schema
    classes: list[list[Any]]
    array_layout: dict[str, dict[str, Any]] | None
    warn: Callable[[str], None]

    def ids(self) -> Iterator[Id]: ...

    def fields(self) -> Iterator[dict[str, Any]]: ...

    def whole_source(self) -> Iterator[dict[str, Any]]:
        """Yield the id and fields of each item of every split."""

    def select_filled(self, names: Sequence[str]) -> list[str]:
        """Select the fields that any record has more in than zeros and empty lists."""

    def source_suffixes(self) -> set[str]: ...

    def has_all_parts(self) -> bool: ...

    def source_has_captions(self) -> bool: ...


def size_names(recipe: ResolvedRecipe) -> list[str]:
    return [str(size) for size in recipe.resize.size] or [FULL]


class FormatReader(ABC):
    """Reads one store. A record's keys are those of its image at each size, then of its parts, then the rest."""

    # The key that holds the number of records, if the format has one.
    count_key: ClassVar[str | None] = None
    # False where a record's parts are stored inside its image's value.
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
            raise DataError(
                f"{self.path} has no key {self.key_text(key)}: `packline scan` lists all missing keys."
            )
        return value

    def image(self, value: bytes) -> bytes:
        """Extract the encoded image, or the bundle, from the value of an image key."""
        return value

    def select_size(self, keys: Sequence[T], size: int) -> Sequence[T]:
        """Select the keys of a record that hold its pictures at one size."""
        return keys[size : self.picture_keys : len(self.sizes)]

    def picture(self, values: Sequence[bytes]) -> bytes:
        """Build the image or the bundle from the values of the keys that `of_size` selects."""
        if len(values) == 1:
            return self.image(values[0])
        parts = zip(self.parts, values[1:], strict=True)
        return join_bundle(values[0], {name: data for name, data in parts if data})

    def unpack(self, image: bytes, *, alpha: bool = False) -> dict[str, Any]:
        """Decode an image or a bundle into the arrays of a record."""
        from packline.imaging.stored import decode_record

        return decode_record(image, self.parts, alpha=alpha)

    def array_layout(self) -> dict[str, dict[str, Any]] | None:
        """Return the layout of a store of arrays, which has serialized Examples in place of images."""
        return None

    def key_text(self, key: str) -> str:
        """Format a key for a report."""
        return key

    def describe_damage(self, bad_keys: Iterable[str]) -> list[str]:
        """Describe the damaged shards or databases that these keys belong to."""
        return []

    # The methods below read a store that has no index.

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def keys_at(self, position: int) -> list[str]: ...

    def details(self, position: int) -> dict[str, Any]:
        """Return a record's id and fields."""
        return {"id": position}

    def metadata_keys(self) -> Iterable[str]:
        """Return the keys that the store should have besides those of its records."""
        return [self.count_key] if self.count_key else []

    def check_metadata(self, key: str) -> None:
        """Raise DataError if the format's own reader would fail on this key's value."""
        if key == self.count_key and not self.fetch(key).strip().isdigit():
            raise DataError(f"{self.key_text(key)} in {self.path} is not a number.")

    def declared_count(self) -> int | None:
        value = self.container.get(self.count_key) if self.count_key else None
        return int(value) if value and len(value) < 12 and value.strip().isdigit() else None

    def texts(self) -> Iterator[Text]:
        return iter(())

    def list_skipped(self) -> Iterator[SkippedFile]:
        """Yield what the store holds outside its records."""
        return iter(())


class FormatWriter(ABC):
    """Turns the records of one store into keys and values."""

    capabilities: ClassVar[FormatCapabilities] = FormatCapabilities()
    # A regular expression for the files in a store's folder that the format's own reader would take for data.
    data_files: ClassVar[str] = ".*"

    def __init__(self, path: Path, options: Options) -> None:
        self.path = path
        self.options = options

    @cached_property
    def object_schema(self) -> Schema:
        """The fields of objects that the format holds."""
        return Schema({name: name for name in sorted(self.capabilities.annotation_types)})

    @classmethod
    def store_name(cls, split: str) -> str:
        return split

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        """Decide how to lay out the store. Raise UsageError if the format cannot hold the contents."""
        return {}

    @abstractmethod
    def open_container(self) -> ContainerWriter: ...

    @abstractmethod
    def entries(self, position: int, record: Record) -> list[Entry]: ...

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterable[Entry]:
        """Return the entries that belong to no record, such as `length`."""
        return ()

    def listing_entries(self, records: Iterator[StoredRecord]) -> Iterable[Entry]:
        """Return the entries that list all the records, such as an annotation file."""
        return ()

    @classmethod
    def shared_files(cls, stores: Sequence[PublishedStore]) -> Mapping[str, Shared]:
        """Return the files that belong beside the stores, such as `data.yaml`, by their paths."""
        return {}

    def pictures(self, record: Record) -> list[bytes]:
        """Return the record's images, and then each part at each size. A missing part is empty."""
        if "parts" not in self.options:
            return list(record.images)
        images, parts = zip(*map(split_bundle, record.images), strict=True)
        return [*images, *(own.get(name, b"") for name in self.options["parts"] for own in parts)]

    def from_arrays(self, data: bytes) -> bytes:
        """Convert an item's arrays into the value that is stored in place of an image, or raise Rejected."""
        return data

    def list_container_files(self) -> Collection[str]:
        """Return the store's files whose names are not keys, such as an LMDB's."""
        return ()


@dataclass(frozen=True)
class Format:
    reader: type[FormatReader]
    writer: type[FormatWriter] | None = None
    # Recognises stores that have no manifest, and returns the options of each. "split" may name its split.
    detect: Callable[[Path], list[Options]] | None = None
    # Where several formats recognise a path, the highest priority wins.
    priority: int = 0
