"""`manifest.json`: which stores packline wrote here, and how."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, UsageError
from packline.core.own_files import MANIFEST, MANIFEST_START, begins_with
from packline.core.schema import Schema, sort_by_label
from packline.dataset.upgrade import upgrade_entry
from packline.storage.disk import write_atomically

FORMAT_VERSION = 3
_LARGEST_REWRITTEN = 16 << 20


@dataclass(frozen=True, kw_only=True)
class StoreEntry:
    # The version that built the store.
    version: int = FORMAT_VERSION
    split: str
    format: str
    records: int
    shards: int = 0
    options: dict[str, Any]
    recipe: dict[str, Any]
    # Each field's type, and each class as its label and name.
    schema: dict[str, str] = field(default_factory=dict)
    classes: list[list[Any]] = field(default_factory=list)
    skeletons: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Names this writing of the store, its index and its stage.
    token: str
    index_checksum: str
    # Digests of the pixel settings, and of everything that went into the store.
    pixels: str
    inputs: str
    # A digest of `inputs` and the files' stamps, for the last listing that this store was right for.
    listing: str = ""
    # Of its records. It is empty until a pack has seen a store of an earlier version.
    fingerprint: str = ""
    # While pending, this tells whether the store under the final name is already the new one.
    inode: int = 0
    # In object storage: where the store lies under the output, and a digest of its objects' names and ETags.
    prefix: str = ""
    objects: str = ""


@dataclass
class Manifest:
    stores: dict[str, StoreEntry] = field(default_factory=dict)
    pending: dict[str, StoreEntry] = field(default_factory=dict)
    # The stores before the last pack that changed any record. Only their indexes are kept.
    previous: dict[str, StoreEntry] = field(default_factory=dict)

    def add_stores(self, entries: dict[str, StoreEntry]) -> None:
        known = {(entry.split, entry.fingerprint) for entry in self.stores.values()}
        if any((entry.split, entry.fingerprint) not in known for entry in entries.values()):
            self.previous = self.stores
        self.stores = self.stores | entries

    def list_tokens(self) -> set[str]:
        """Name the indexes that are in use."""
        return {entry.token for entry in (*self.stores.values(), *self.previous.values())}

    def write(self, folder: Path) -> None:
        classes = {label: name for entry in self.stores.values() for label, name in entry.classes}
        document = {
            "packline": True,
            "version": FORMAT_VERSION,
            "classes": [name for _, name in sort_by_label(classes)],
            **dataclasses.asdict(self),
        }
        write_atomically(folder / MANIFEST, json.dumps(document, indent=2).encode() + b"\n")


def is_manifest(path: Path) -> bool:
    if begins_with(path, MANIFEST_START):
        return True
    if not path.is_file() or path.stat().st_size > _LARGEST_REWRITTEN:
        return False
    try:
        # A tool may have sorted its keys.
        return any("index_checksum" in entry for entry in json.loads(path.read_bytes())["stores"].values())
    except (LookupError, TypeError, AttributeError):
        return False
    except (ValueError, RecursionError):
        return any(path.parent.glob(f"index/{'[0-9a-f]' * 16}.sqlite"))


def read_manifest(folder: Path) -> Manifest | None:
    """None where there is none, or where the file of that name is someone else's."""
    path = folder / MANIFEST
    if not is_manifest(path):
        return None
    try:
        document = json.loads(path.read_bytes())
        if document["version"] > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format version {document['version']}, which is newer than this packline reads"
                f" ({FORMAT_VERSION}): upgrade packline."
            )
        return Manifest(
            *map(_entries, (document["stores"], document["pending"], document.get("previous", {})))
        )
    except UsageError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise DataError(
            f"{path} is damaged: restore it, or delete it to read the stores without it."
        ) from None


def _entries(listed: dict[str, Any]) -> dict[str, StoreEntry]:
    entries = {name: StoreEntry(**upgrade_entry(entry)) for name, entry in listed.items()}
    for name, entry in entries.items():
        # These become paths, which must not lead out of the folder.
        if "/" in name or name in ("", ".", "..") or not entry.token.isalnum():
            raise ValueError(name)
        if entry.prefix not in ("", name, f"{entry.token}/{name}"):
            raise ValueError(name)
        if not isinstance(entry.records, int) or not entry.options["labels"]:
            raise ValueError(name)
        # Each raises ValueError or TypeError if it is garbled.
        Schema(entry.schema), sort_by_label(dict(map(tuple, entry.classes)))
    return entries
