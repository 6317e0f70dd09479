"""What a source yields while it is listed, and the record that an item becomes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from packline.core.errors import Rejected
from packline.core.schema import Frame, Skeletons

Id = str | int


@dataclass(slots=True, kw_only=True)
class Item:
    """One record to be. Everything but `problem` is plain JSON data."""

    id: Id
    # Whatever `Source.read` needs to find the bytes, relative to the source.
    location: Any = None
    # Changes when the bytes change, and only then: never a container's time.
    fingerprint: str = ""
    # Tells two files with one fingerprint apart. It may change while the bytes do not.
    stamp: str = ""
    size: int = 0
    # The source's own split. It becomes part of a file name, so it matches `[a-z0-9][a-z0-9_-]*`.
    split: str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict)
    # What its boxes were drawn on, where the schema has any. None: the image as its file holds it.
    frame: Frame | None = None
    # Set when the listing already shows that the item is bad. It is then never read.
    problem: Rejected | None = None
    # The setting that leaves it out, if one does.
    excluded_by: str | None = None


@dataclass(frozen=True, slots=True)
class Text:
    """A text with an id of its own, which may name any number of images, or none."""

    split: str | None
    id: Id
    text: str
    image_ids: tuple[Id, ...]


@dataclass(frozen=True, slots=True)
class IgnoredFiles:
    """Clutter: counted, not packed."""

    count: int = 1


@dataclass(frozen=True, slots=True)
class ItemWarning:
    """Those with the same words are shown as one: "<why> (<count>, the first is <path>): <advice>." """

    path: str  # with its line, where it has one
    why: str
    advice: str
    count: int = 1


class SkippedFile(ItemWarning):
    """A warning of a file that is neither packed, nor used, nor known for clutter. It counts as ignored."""


@dataclass(frozen=True, slots=True)
class SourceWarning:
    """Something the user should hear. It reaches the report's warnings."""

    message: str


@dataclass(frozen=True, slots=True)
class ArrayLayout:
    """Says that the items are `.npz` files of this TFRecord layout, and not images."""

    layout: Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True, slots=True)
class FieldDeclaration:
    """Says what fields mean, before the items that have them. Any other field is text, a number or JSON."""

    types: Mapping[str, str]
    # The name of the class that each label stands for.
    classes: Mapping[Id, str] = field(default_factory=dict)
    skeletons: Skeletons = field(default_factory=dict)


class MergedClasses:
    """Says that classes were merged or dropped, so that their labels have repeats or gaps."""


ListingEntry = (
    Item | Text | IgnoredFiles | ItemWarning | SourceWarning | ArrayLayout | FieldDeclaration | MergedClasses
)


@dataclass(frozen=True)
class Record:
    """What a format is given to write."""

    id: Id
    images: Sequence[bytes]  # one for each size; a bundle, where the record has parts
    fields_json: str

    @cached_property
    def fields(self) -> Mapping[str, Any]:
        return dict(json.loads(self.fields_json))


class StoredRecord(NamedTuple):
    """A record that has been written, and the keys of its values."""

    id: Id
    keys: list[str]
    fields: dict[str, Any]
