"""An output in object storage. With no rename there, the manifest's PUT is the commit."""

import dataclasses
import json
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from packline.core.errors import TransientError
from packline.core.own_files import MANIFEST, PAGE, REPORT
from packline.core.progress import WARNING, current_listener
from packline.dataset.destination import Destination
from packline.dataset.local_copies import (
    discard,
    fetch_index,
    fetch_manifest,
    fetch_store,
    folder_for,
    is_as_uploaded,
    listing_digest,
    store_url,
)
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder
from packline.dataset.ownership import check_names
from packline.dataset.stores import IndexedStore, list_published
from packline.storage import objects
from packline.storage.backend import Object, get_storage
from packline.storage.disk import file_checksum, link_or_copy
from packline.storage.lease import hold_lease
from packline.storage.urls import cache_folder
from packline.workers.pool import Workers


class BucketDestination(Destination):
    """The local output holds the stages, the cache, and for the length of a run, copies of what is published."""

    is_remote = True

    def __init__(self, url: str, work_dir: str | None) -> None:
        super().__init__(
            OutputFolder(folder_for(url, Path(work_dir) if work_dir else cache_folder() / "work")), url
        )
        self._confirm_lease: Callable[[], None] = lambda: None
        self._warnings: list[str] = []
        self._fetched: set[str] = set()
        self._gathered: dict[str, list[Object]] = {}

    @contextmanager
    def lock(self, workers: Workers, on_wait: Callable[[], None] | None) -> Iterator[None]:
        with self.output.lock(on_wait):
            # Holding the local lock proves that an earlier run under this name has ended.
            owner = self.output.work / "owner"
            if not owner.exists() or not owner.stat().st_size:
                owner.write_text(secrets.token_hex(16))
            lease = hold_lease(f"{self.name}/.work/lease", owner.read_text(), on_wait, self._warn)
            with lease as self._confirm_lease:
                try:
                    self._fetch_state()
                    yield
                finally:
                    self._drop_copies()

    def _warn(self, warning: str) -> None:
        current_listener().note(WARNING + warning)
        self._warnings.append(warning)

    def _drop_copies(self) -> None:
        for path in self.output.home.iterdir():
            if path != self.output.work:
                discard(path)

    def _fetch_state(self) -> None:
        self._drop_copies()
        manifest = fetch_manifest(self.name, self.output.home) or Manifest()
        for name in (REPORT, PAGE):
            with suppress(FileNotFoundError):
                objects.download(f"{self.name}/{name}", self.output.home / name)
        check_names(self.output)
        for entry in manifest.stores.values():
            fetch_index(self.name, self.output.home, entry)

    def _claim(self, prefix: str) -> str:
        """Written before a prefix is, so that what a killed run uploaded is known to be packline's."""
        return f"{self.name}/.work/claims/{prefix}"

    def _write_claim(self, prefix: str, store: IndexedStore) -> None:
        objects.write(self._claim(prefix), json.dumps(dict.fromkeys(store.list_files())).encode())

    def _clear(self, prefix: str) -> None:
        """Delete a claimed store, and leave whatever someone else has put beside its objects."""
        with suppress(FileNotFoundError):
            own, url = json.loads(objects.read(self._claim(prefix))), f"{self.name}/{prefix}"
            names = [one.name for one in objects.list_objects(url) if not one.name or one.name in own]
            get_storage(url).remove(f"{url}/{name}" if name else url for name in names)

    def is_occupied(self, name: str) -> bool:
        return objects.exists(f"{self.name}/{name}") and not objects.exists(self._claim(name))

    def is_untouched(self, store: IndexedStore) -> bool:
        return is_as_uploaded(self.name, store.name, store.entry, self.output.home)

    def fetch(self, store: IndexedStore) -> IndexedStore:
        if store.entry.token not in self._fetched:
            fetch_store(store_url(self.name, store.name, store.entry), store.path)
            self._fetched.add(store.entry.token)
        return store

    def shared_stage(self, token: str, *, on_cluster: bool) -> str:
        return f"{self.name}/.work/stages/{token}" if on_cluster else str(self.output.stage(token).path)

    def gather_shards(self, token: str) -> None:
        shards = f"{self.shared_stage(token, on_cluster=True)}/store"
        self._gathered[token] = list(objects.list_objects(shards))
        if self._gathered[token]:
            objects.download_tree(shards, self.output.stage(token).store)

    def publish(self, staged: Mapping[str, StoreEntry]) -> list[str]:
        manifest = self.output.manifest()
        replaced, uploaded = list_published(self.output, manifest), {}
        for name, entry in staged.items():
            stage = self.output.stage(entry.token)
            # A store that is being replaced stays as it is until the manifest names the new one.
            prefix = f"{entry.token}/{name}" if name in manifest.stores else name
            if name in manifest.stores:
                self._write_claim(manifest.stores[name].prefix or name, replaced[name])
            self._clear(prefix)
            self._write_claim(prefix, IndexedStore.of(name, entry, stage.store, stage.index))
            digest = self._upload(entry.token, f"{self.name}/{prefix}")
            objects.upload(stage.index, f"{self.name}/index/{self.output.index(entry.token).name}")
            link_or_copy(stage.index, self.output.index(entry.token))
            uploaded[name] = dataclasses.replace(
                entry, index_checksum=file_checksum(stage.index), prefix=prefix, objects=digest
            )
        manifest.add_stores(uploaded)
        self.write_manifest(manifest)
        return self._warnings

    def retire(self, store: IndexedStore) -> list[str]:
        manifest = self.output.manifest()
        self._write_claim(manifest.stores.pop(store.name).prefix or store.name, store)
        self.write_manifest(manifest)
        return []

    def _upload(self, token: str, url: str) -> str:
        """Return the digest of what arrived. Shards that are in the bucket already are copied within it."""
        store, shards = self.output.stage(token).store, f"{self.shared_stage(token, on_cluster=True)}/store"
        files = [store] if store.is_file() else [path for path in store.rglob("*") if path.is_file()]
        sizes = {"" if path == store else str(path.relative_to(store)): path.stat().st_size for path in files}
        gathered = self._gathered.get(token, [])
        as_verified = gathered == list(objects.list_objects(shards))
        if gathered and as_verified and all(sizes.get(one.name) == one.size for one in gathered):
            objects.copy_tree(shards, url)
            for name in sizes.keys() - {one.name for one in gathered}:
                objects.upload(store / name, f"{url}/{name}")
        else:
            objects.upload_tree(store, url)
        arrived = list(objects.list_objects(url))
        if not sizes.items() <= {(one.name, one.size) for one in arrived}:
            raise TransientError(
                f"{url} did not arrive whole, so nothing was published: run the command again."
            )
        return listing_digest(arrived)

    def write_manifest(self, manifest: Manifest) -> None:
        manifest.write(self.output.home)
        self._confirm_lease()
        objects.upload(self.output.home / MANIFEST, f"{self.name}/{MANIFEST}")

    def write_file(self, name: str, data: bytes) -> None:
        objects.write(f"{self.name}/{name}", data)

    def move_in(self, file: Path) -> str:
        objects.upload(file, url := f"{self.name}/{file.name}")
        file.unlink()
        return url

    def remove_unused(self) -> None:
        self._confirm_lease()
        manifest = self.output.manifest()
        in_use = {entry.prefix or name for name, entry in manifest.stores.items()}
        for claim in list(objects.list_objects(self._claim("").rstrip("/"))):
            if claim.name and claim.name not in in_use:
                self._clear(claim.name)
            objects.delete(self._claim(claim.name))
        for index in objects.list_names(f"{self.name}/index"):
            if self.output.is_old_index(index, manifest):
                objects.delete(f"{self.name}/index/{index}")
        for token in objects.list_names(f"{self.name}/.work/stages"):
            if not self.output.stage(token).info.exists():
                objects.delete(f"{self.name}/.work/stages/{token}")
