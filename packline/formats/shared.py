"""The files that a format wants beside its stores, such as YOLO's `data.yaml`."""

from typing import Any, NamedTuple


class PublishedStore(NamedTuple):
    split: str
    place: str  # its path within the output
    options: dict[str, Any]
    has_links: bool  # object storage has none
    shards: int


class Link(NamedTuple):
    """A link to a path within the output. In object storage a file is copied instead."""

    target: str
    is_file: bool = False


class Card(NamedTuple):
    """A dataset card. packline sets these keys of its front matter, and the user may edit the rest."""

    keys: dict[str, Any]
    first_text: str


Shared = bytes | Link | Card
