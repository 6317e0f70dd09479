"""Files that workers hand to each other. A place is a path on a shared disk, or a URL."""

import io
import os
import secrets
import tempfile
from pathlib import Path
from typing import BinaryIO

from packline.storage import objects
from packline.storage.disk import sync
from packline.storage.urls import is_url


def make_draft_path(place: str, nonce: str) -> Path:
    """Where to write before `put`. The nonce keeps a lost worker's late writes apart from its successor's."""
    folder, _, name = place.rpartition("/")
    if is_url(place):
        return Path(tempfile.gettempdir()) / f"packline-{nonce}-{name}"
    # Not its parents: they are gone once the stage is published.
    Path(folder).mkdir(exist_ok=True)
    return Path(folder) / f".{nonce}-{name}"


def put(draft: Path, place: str, *, durable: bool = False) -> None:
    if is_url(place):
        objects.upload(draft, place)
        draft.unlink()
        return
    if durable:
        sync(draft)
    draft.replace(place)


def read(place: str) -> bytes:
    if is_url(place):
        return objects.read(place)
    return Path(place).read_bytes()


def open_file(place: str) -> BinaryIO:
    return io.BytesIO(read(place)) if is_url(place) else Path(place).open("rb")


def write(place: str, data: bytes) -> None:
    draft = make_draft_path(place, secrets.token_hex(8))
    draft.write_bytes(data)
    put(draft, place)


def exists(place: str) -> bool:
    if is_url(place):
        return objects.exists(place)
    return os.path.exists(place)


def remove(place: str) -> None:
    if is_url(place):
        objects.delete(place)
    else:
        Path(place).unlink(missing_ok=True)
