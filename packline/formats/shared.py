"""The files that a format wants beside its stores, such as YOLO's `data.yaml`."""

from typing import Any, NamedTuple


class PublishedStore(NamedTuple):
    split: str
    place: str  # its path within the output
    options: dict[str, Any]
    has_links: bool  # object storage has none
    shards: int
    digest: str  # changes with the records. It is empty for a store of an earlier format version


class Link(NamedTuple):
    """A second name for a file or a folder of the output. On disk it is made of hard links, and in a bucket a copy."""

    target: str
    is_file: bool = False
    cache: str | None = None  # a file in which a trainer keeps what it read there


class Card(NamedTuple):
    """A dataset card. packline sets these keys of its front matter, and the user may edit the rest."""

    keys: dict[str, Any]
    first_text: str


Shared = bytes | Link | Card
