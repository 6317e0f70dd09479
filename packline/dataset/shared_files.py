"""What a format's readers look for beside the stores, such as YOLO's `data.yaml`. All of it follows from the manifest.

A store is one folder, so that it is published in one step. Where a layout wants it elsewhere, hard links put it there.
"""

import os
import re
from collections.abc import Mapping

from packline.core.splits import display_sort_key
from packline.dataset.cards import update_card
from packline.dataset.destination import Destination
from packline.dataset.digests import hash_json
from packline.dataset.hard_links import HardLinks, is_same
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import name_taken_error
from packline.formats import load_writer
from packline.formats.shared import Card, Link, PublishedStore, Shared
from packline.storage import objects
from packline.storage.disk import write_atomically

# What a killed run may have left in a bucket's shared folder.
_COPY = re.compile(r".*-[0-9]{5}-of-[0-9]{5}\.\w+")


def _list_files(
    output: OutputFolder, entries: Mapping[str, StoreEntry], *, has_links: bool
) -> dict[str, Shared]:
    files: dict[str, Shared] = {}
    for form in () if output.single else dict.fromkeys(entry.format for entry in entries.values()):
        stores = [
            PublishedStore(
                entry.split,
                entry.prefix or name,
                entry.options,
                has_links,
                entry.shards,
                _hash_records(entry),
            )
            for name, entry in entries.items()
            if entry.format == form
        ]
        files |= load_writer(form).shared_files(
            sorted(stores, key=lambda store: display_sort_key(store.split))
        )
    # A manifest may come from anywhere.
    return {
        name: content
        for name, content in files.items()
        if ".." not in name.split("/") and (has_links or not isinstance(content, Link) or content.is_file)
    }


def _hash_records(entry: StoreEntry) -> str:
    settings = [entry.recipe.get(section) for section in ("image", "augment")]
    return hash_json([entry.inputs, entry.records, entry.classes, settings]) if entry.version > 2 else ""


def check_shared_names(destination: Destination, planned: Mapping[str, StoreEntry]) -> None:
    output, has_links = destination.output, not destination.is_remote
    ours = _list_files(output, output.manifest().stores, has_links=has_links)
    new = {
        name
        for name, one in _list_files(output, planned, has_links=has_links).items()
        if not isinstance(one, Card)
    }
    for name in (new - ours.keys()) | (_list_folders(planned) - _list_folders(output.manifest().stores)):
        if os.path.lexists(output.path / name) if has_links else objects.exists(f"{destination.name}/{name}"):
            raise name_taken_error(output.path / name)


def _list_folders(entries: Mapping[str, StoreEntry]) -> set[str]:
    return set(
        filter(None, (load_writer(entry.format).capabilities.shared_folder for entry in entries.values()))
    )


def _list_within(output: OutputFolder, folders: set[str]) -> set[str]:
    return {f"{folder}/{path.name}" for folder in folders for path in output.path.glob(f"{folder}/[!.]*")}


def write_shared_files(destination: Destination, before: Mapping[str, StoreEntry]) -> list[str]:
    """`before` has the stores as they were when the run began. Returns warnings."""
    output = destination.output
    has_links = not destination.is_remote
    stores = destination.output.manifest().stores
    files, earlier = (_list_files(output, entries, has_links=has_links) for entries in (stores, before))
    old = {name for name, content in earlier.items() if not isinstance(content, Card)}
    if not has_links:
        _write_objects(destination, files, old, _list_folders(stores))
        return []
    links = HardLinks(output)
    links.claim(old)
    for name in (old | _list_within(output, _list_folders(stores))) - files.keys():
        links.remove(name)
    for name, content in files.items():
        path = output.path / name
        if isinstance(content, Link):
            is_due = path.is_symlink() or not _is_as_written(output, name, content)
            if is_due and (output.path / content.target).exists():
                if content.cache:
                    (output.path / content.cache).unlink(missing_ok=True)
                links.link(name, output.path / content.target)
        elif not _is_as_written(output, name, content):
            if isinstance(content, Card):
                content = update_card(content, path.read_bytes() if path.exists() else None)
            elif path.is_dir():
                links.remove(name)
            write_atomically(path, content)
    return links.warnings[:10]


def _write_objects(
    destination: Destination, files: Mapping[str, Shared], old: set[str], folders: set[str]
) -> None:
    url = destination.name
    copies = (f"{folder}/{name}" for folder in folders for name in objects.list_names(f"{url}/{folder}"))
    for name in old.union(filter(_COPY.fullmatch, copies)) - files.keys():
        objects.delete(f"{url}/{name}")
    for name, content in files.items():
        if isinstance(content, Link):
            objects.copy_tree(f"{url}/{content.target}", f"{url}/{name}")
        elif isinstance(content, Card):
            existing = objects.read(f"{url}/{name}") if objects.exists(f"{url}/{name}") else None
            destination.write_file(name, update_card(content, existing))
        else:
            destination.write_file(name, content)


def _is_as_written(output: OutputFolder, name: str, content: Shared) -> bool:
    path = output.path / name
    if isinstance(content, Card):
        return path.is_file() and update_card(content, text := path.read_bytes()) == text
    if isinstance(content, bytes):
        return path.is_file() and path.read_bytes() == content
    return is_same(path, output.path / content.target)


def shared_file_problems(output: OutputFolder, manifest: Manifest) -> list[str]:
    if any(entry.prefix for entry in manifest.stores.values()):  # a copy of a bucket's stores
        return []
    files = _list_files(output, manifest.stores, has_links=True)
    return [
        f"{output.path / name} is lost or changed: `packline repair` restores it."
        for name, content in files.items()
        if not _is_as_written(output, name, content)
    ] + [
        f"{output.path / name} would be read as data: `packline repair` moves it away."
        for name in sorted(_list_within(output, _list_folders(manifest.stores)) - files.keys())
    ]
