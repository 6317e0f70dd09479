"""Local copies of what lies in object storage. An LMDB can only be read from a file."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import xxhash
from filelock import FileLock

from packline.core.errors import UsageError
from packline.core.own_files import MANIFEST
from packline.dataset.manifest import FORMAT_VERSION, Manifest, StoreEntry, read_manifest
from packline.dataset.output_folder import OutputFolder
from packline.storage import objects
from packline.storage.backend import Object
from packline.storage.disk import file_checksum
from packline.storage.urls import cache_folder, check_url_syntax


def folder_for(url: str, parent: Path) -> Path:
    """A local folder that stands for the URL, and has its last name, which some formats go by."""
    name = url.rpartition("/")[2].lstrip(".") or "output"
    return parent / xxhash.xxh3_64_hexdigest(url.encode()) / name


def store_url(url: str, name: str, entry: StoreEntry) -> str:
    return f"{url}/{entry.prefix or name}"


def listing_digest(listed: Iterable[Object]) -> str:
    """Changes when any object is added, lost or rewritten, in whatever order they are listed."""
    hashes = (
        xxhash.xxh3_128_intdigest(json.dumps([one.name, one.size, one.etag]).encode()) for one in listed
    )
    return f"{sum(hashes) % 2**128:032x}"


def fetch_manifest(url: str, folder: Path) -> Manifest | None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MANIFEST).unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        objects.download(f"{url}/{MANIFEST}", folder / MANIFEST)
    return read_manifest(folder)


def fetch_index(url: str, folder: Path, entry: StoreEntry) -> None:
    path = OutputFolder(folder).index(entry.token)
    path.parent.mkdir(exist_ok=True)
    path.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        objects.download(f"{url}/index/{path.name}", path)


def discard(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def fetch_store(url: str, path: Path) -> None:
    """Replace what is at the path. Where the URL has nothing, nothing is left there."""
    draft = path.with_name(f".{path.name}.draft")
    discard(draft)
    if objects.exists(url):
        objects.download_tree(url, draft)
    discard(path)
    if draft.exists():
        draft.rename(path)


def _fetch_changed(url: str, path: Path) -> bool:
    note, digest = path.with_name(f".{path.name}.fetched"), listing_digest(objects.list_objects(url))
    if path.exists() and note.exists() and note.read_text() == digest:
        return False
    note.unlink(missing_ok=True)
    fetch_store(url, path)
    note.write_text(digest)
    return True


def local_copy(url: str, parent: Path | None = None, only: str | None = None) -> Path:
    """An output or a store at a URL, laid out as on disk. Only what has changed is downloaded again.

    `only` names the one store of an output that is wanted.
    """
    url = check_url_syntax(url)
    if not objects.exists(url):
        raise UsageError(f"There is nothing at {url}: check the path.")
    path = folder_for(url, parent or cache_folder() / "copies")
    with FileLock(path.parent / ".lock"):
        manifest = fetch_manifest(url, path.parent / ".probe")
        if manifest is None:
            _fetch_changed(url, path)
            return path
        path.mkdir(exist_ok=True)
        before = (read_manifest(path) or Manifest()).stores
        for name, entry in manifest.stores.items():
            if only not in (None, name):
                if before.get(name) != entry:  # it must not pass for the new one
                    discard(path / name)
                continue
            changed = _fetch_changed(store_url(url, name, entry), path / name)
            if changed or not OutputFolder(path).index(entry.token).exists():
                fetch_index(url, path, entry)
        (path.parent / ".probe" / MANIFEST).replace(path / MANIFEST)
        _remove_other_indexes(path, manifest)
    return path


def _remove_other_indexes(folder: Path, manifest: Manifest) -> None:
    for index in set(folder.glob("index/*")) - set(map(OutputFolder(folder).index, manifest.list_tokens())):
        index.unlink()


def copy_indexes(url: str) -> Path | None:
    """An output's manifest and indexes alone. None unless this version wrote all its stores."""
    path = folder_for(url := check_url_syntax(url), cache_folder() / "manifests")
    with FileLock(path.parent / ".lock"):
        manifest = fetch_manifest(url, path)
        if not manifest or any(entry.version < FORMAT_VERSION for entry in manifest.stores.values()):
            return None
        for entry in (*manifest.stores.values(), *manifest.previous.values()):
            index = OutputFolder(path).index(entry.token)
            if not index.exists() or file_checksum(index) != entry.index_checksum:
                fetch_index(url, path, entry)
        _remove_other_indexes(path, manifest)
    return path


def index_copy(url: str, entry: StoreEntry) -> Path:
    """A store's index alone. Those of the split's earlier versions are deleted."""
    folder = folder_for(f"{url}/{entry.split}", cache_folder() / "indexes")
    path = OutputFolder(folder).index(entry.token)
    with FileLock(folder / ".lock"):
        if not path.exists() or file_checksum(path) != entry.index_checksum:
            discard(path.parent)
            fetch_index(url, folder, entry)
    return path


def is_as_uploaded(url: str, name: str, entry: StoreEntry, folder: Path) -> bool:
    """Whether a store's objects, and the index fetched into the folder, are the ones that were verified."""
    index = OutputFolder(folder).index(entry.token)
    if not index.exists() or file_checksum(index) != entry.index_checksum:
        return False
    return listing_digest(objects.list_objects(store_url(url, name, entry))) == entry.objects
