"""Give verified stores their final names. A kill at any point leaves each store old and whole, or new and whole."""

import dataclasses
import os
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from packline.dataset.checks import check_store
from packline.dataset.key_checks import Depth
from packline.dataset.manifest import Manifest, StoreEntry
from packline.dataset.output_folder import OutputFolder, StagingFolder
from packline.dataset.stores import IndexedStore, list_published
from packline.storage.disk import exchange, file_checksum, link_or_copy, sync
from packline.workers.pool import Workers

DISPLACED = "displaced"


def publish(output: OutputFolder, staged: Mapping[str, StoreEntry]) -> list[str]:
    """Return warnings."""
    manifest, warnings = output.manifest(), []
    replaced = list_published(output, manifest)
    for name, entry in staged.items():
        stage = output.stage(entry.token)
        warnings += _keep_others_files(output, replaced.get(name), name, entry)
        link_or_copy(stage.index, output.index(entry.token))
        manifest.pending[name] = dataclasses.replace(
            entry, index_checksum=file_checksum(stage.index), inode=stage.store.stat().st_ino
        )
    # From here on the manifest proves whose files they are, and the next run can finish the job.
    manifest.write(output.home)
    for name, entry in manifest.pending.items():
        _swap_in(output.stage(entry.token), output.store(name))
    _commit(output, manifest)
    return warnings


def retire(output: OutputFolder, store: IndexedStore) -> list[str]:
    """It goes into a staging folder with no info, which is swept away once nobody reads it."""
    warnings, waste = _carry_over(output, store, None), output.stage(secrets.token_hex(8))
    waste.path.mkdir(parents=True)
    with suppress(FileNotFoundError):
        store.path.rename(waste.store)
    manifest = output.manifest()
    del manifest.stores[store.name]
    manifest.write(output.home)
    return warnings


def finish_pending(output: OutputFolder, workers: Workers) -> None:
    """Judge by content, since the folder may have been copied, or `.work` deleted, since the kill."""
    manifest = output.manifest()
    if not manifest.pending:
        return
    replaced = list_published(output, Manifest(manifest.stores))
    for name, entry in list(manifest.pending.items()):
        stage, final = output.stage(entry.token), output.store(name)
        new = IndexedStore.of(name, entry, final, output.index(entry.token))
        stage.info.unlink(missing_ok=True)
        if _is_whole(workers, new):
            _settle(final)
        elif _is_whole(workers, dataclasses.replace(new, path=stage.store)):
            _keep_others_files(output, replaced.get(name), name, entry)
            _swap_in(stage, final)
        elif not final.exists() or (name in replaced and final.stat().st_ino != entry.inode):
            del manifest.pending[name]
        # Otherwise the new store has its name and has been damaged since, which its own index will show.
    _commit(output, manifest)


def _is_whole(workers: Workers, store: IndexedStore) -> bool:
    return store.path.exists() and check_store(workers, store, Depth.VERIFY).ok


def _swap_in(stage: StagingFolder, final: Path) -> None:
    # The old store is about to lie in the stage, where no later run may take it for a half-built one.
    stage.info.unlink(missing_ok=True)
    sync(stage.path)
    if not os.path.lexists(final):
        stage.store.rename(final)
    elif not exchange(stage.store, final):
        final.rename(stage.path / "replaced")
        stage.store.rename(final)
    _settle(final)
    sync(stage.path)


def _settle(final: Path) -> None:
    # A reader that met the new file under the old one's lock table could miss records.
    if final.is_file():
        final.with_name(f"{final.name}-lock").unlink(missing_ok=True)
    sync(final.parent)


def _commit(output: OutputFolder, manifest: Manifest) -> None:
    manifest.add_stores({name: dataclasses.replace(one, inode=0) for name, one in manifest.pending.items()})
    manifest.pending = {}
    manifest.write(output.home)
    remove_old_indexes(output, manifest)


def remove_old_indexes(output: OutputFolder, manifest: Manifest) -> None:
    for path in output.index("*").parent.glob("*"):
        if output.is_old_index(path.name, manifest):
            path.unlink()


def _keep_others_files(
    output: OutputFolder, old: IndexedStore | None, name: str, entry: StoreEntry
) -> list[str]:
    """Save what the swap would take away and packline did not write. Returns warnings."""
    stage, final = output.stage(entry.token), output.store(name)
    if old:
        return _carry_over(output, old, IndexedStore.of(name, entry, stage.store, stage.index))
    if not os.path.lexists(final) or (final.is_dir() and not final.is_symlink() and not os.listdir(final)):
        return []
    # The name was free when the run began, which may be hours ago.
    target = output.home / DISPLACED / f"{name}-{entry.token}"
    target.parent.mkdir(exist_ok=True)
    final.rename(target)
    return [f"{final} appeared during the run and is not packline's, so it was moved to {target}."]


def _carry_over(output: OutputFolder, old: IndexedStore, new: IndexedStore | None) -> list[str]:
    """Keep what someone else put in the old store's folder: in place, unless a reader would take it for data."""
    # If the old index is lost, the new store still shows which names are packline's.
    own, warnings = (new if new and not old.has_whole_index() else old).list_files(), []
    for folder, inner, files in os.walk(old.path):
        links = [name for name in inner if os.path.islink(os.path.join(folder, name))]
        within = Path(folder).relative_to(old.path)
        for name in (file if not within.parts else f"{within}/{file}" for file in [*files, *links]):
            if name in own:
                continue
            is_free = new and new.path.is_dir() and not os.path.lexists(new.path / name)
            if new and is_free and not re.fullmatch(new.writer().data_files, name):
                link_or_copy(old.path / name, new.path / name)
            else:
                target = output.home / DISPLACED / f"{old.name}-{(new or old).entry.token}" / name
                link_or_copy(old.path / name, target)
                warnings.append(f"{old.path / name} is no part of the store, and was moved to {target}.")
    return warnings[:10]
