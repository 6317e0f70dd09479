"""What a format's readers look for beside the stores, such as YOLO's `data.yaml`. All of it follows from the manifest.

A store is one folder, so that it is published in one step. Where a layout spreads it over several, links lead into it.
"""

import filecmp
import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from packline.core.splits import usual_place
from packline.dataset.destination import Destination
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import name_taken
from packline.dataset.publishing import DISPLACED
from packline.formats import writer_class
from packline.formats.base import Link, PublishedStore
from packline.storage import objects
from packline.storage.disk import write_atomically


def _files(
    output: OutputFolder, entries: Mapping[str, StoreEntry], *, has_links: bool
) -> dict[str, bytes | Link]:
    files: dict[str, bytes | Link] = {}
    for form in () if output.single else dict.fromkeys(entry.format for entry in entries.values()):
        stores = [
            PublishedStore(entry.split, entry.prefix or name, entry.options, has_links)
            for name, entry in entries.items()
            if entry.format == form
        ]
        files |= writer_class(form).shared_files(sorted(stores, key=lambda store: usual_place(store.split)))
    # A manifest may come from anywhere.
    return {
        name: content
        for name, content in files.items()
        if ".." not in name.split("/") and (has_links or isinstance(content, bytes) or content.is_file)
    }


def check_shared_names(destination: Destination, planned: Mapping[str, StoreEntry]) -> None:
    output, has_links = destination.output, not destination.is_remote
    ours = _files(output, output.manifest().stores, has_links=has_links)
    for name in _files(output, planned, has_links=has_links).keys() - ours.keys():
        if os.path.lexists(output.path / name) if has_links else objects.exists(f"{destination.name}/{name}"):
            raise name_taken(output.path / name)


def write_shared_files(destination: Destination, before: Mapping[str, StoreEntry]) -> None:
    """`before` has the stores as they were when the run began."""
    output, has_links, url = destination.output, not destination.is_remote, destination.name
    files = _files(output, output.manifest().stores, has_links=has_links)
    for name in _files(output, before, has_links=has_links).keys() - files.keys():
        if has_links:
            _clear(output, name)
        else:
            objects.delete(f"{url}/{name}")
    for name, content in files.items():
        if not has_links:
            data = content if isinstance(content, bytes) else objects.read(f"{url}/{content.target}")
            destination.write_file(name, data)
        elif not _is_as_written(output, name, content):
            (path := output.path / name).parent.mkdir(exist_ok=True)
            _clear(output, name)
            if isinstance(content, bytes):
                write_atomically(path, content)
            else:
                path.symlink_to(os.path.relpath(output.path / content.target, path.parent))


def _clear(output: OutputFolder, name: str) -> None:
    """Copying an output can make a folder of a link, and someone may have added to it since."""
    path = output.path / name
    if path.is_dir() and not path.is_symlink():
        (output.home / DISPLACED).mkdir(exist_ok=True)
        path.rename(output.home / DISPLACED / f"{name.replace('/', '-')}-{secrets.token_hex(8)}")
    path.unlink(missing_ok=True)


def _is_as_written(output: OutputFolder, name: str, content: bytes | Link) -> bool:
    path = output.path / name
    if isinstance(content, bytes):
        return path.is_file() and path.read_bytes() == content
    target = output.path / content.target
    return path.resolve() == target.resolve() or _is_copy(path, target)


def _is_copy(path: Path, target: Path) -> bool:
    if not (path.is_dir() and target.is_dir()):
        return path.is_file() and target.is_file() and filecmp.cmp(path, target, shallow=False)
    names = sorted(os.listdir(target))
    return names == sorted(os.listdir(path)) and all(_is_copy(path / name, target / name) for name in names)


def shared_file_problems(output: OutputFolder, manifest: Manifest) -> list[str]:
    if any(entry.prefix for entry in manifest.stores.values()):  # a copy of a bucket's stores
        return []
    return [
        f"{output.path / name} is lost or changed: `packline repair` restores it."
        for name, content in _files(output, manifest.stores, has_links=True).items()
        if not _is_as_written(output, name, content)
    ]
