"""Give a store's file or folder a second name. Hard links survive every way of copying, which symbolic ones do not."""

import filecmp
import json
import os
import secrets
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from packline.dataset.output_folder import OutputFolder
from packline.dataset.publishing import DISPLACED
from packline.storage.disk import exchange, sync, write_atomically


def is_same(path: Path, target: Path) -> bool:
    """Whether the path has the target's bytes, and no other file that looks like one of them."""
    if not (path.is_dir() and target.is_dir()):
        both = path.is_file() and target.is_file()
        return both and (path.samefile(target) or filecmp.cmp(path, target, shallow=False))
    names = set(os.listdir(target))
    suffixes = {Path(name).suffix for name in names}
    has_others = any(Path(name).suffix in suffixes for name in set(os.listdir(path)) - names)
    return not has_others and all(is_same(path / name, target / name) for name in names)


class HardLinks:
    """A file lists the paths that packline has linked, so that it deletes no others."""

    def __init__(self, output: OutputFolder) -> None:
        self._output, self._list = output, output.home / "index" / "links.json"
        self._own: set[str] = set()
        with suppress(OSError, ValueError, TypeError):
            self._own = set(json.loads(self._list.read_bytes()))
        self.warnings: list[str] = []

    def claim(self, names: Iterable[str]) -> None:
        self._own.update(names)

    def link(self, name: str, target: Path) -> None:
        """The name has its old content or its new one at every moment, where the file system can swap."""
        path, draft = self._output.path / name, self._output.work / "link"
        _delete(draft)
        files = sorted(os.listdir(target)) if target.is_dir() else []
        if target.is_dir():
            shutil.copytree(target, draft, copy_function=_link_file)
        else:
            _link_file(target, draft)
        self._save_others(name, keep=draft)
        self._write_list(self._own | {name, *(f"{name}/{file}" for file in files)})
        path.parent.mkdir(exist_ok=True)
        if not (os.path.lexists(path) and exchange(draft, path)):
            _delete(path)
            draft.rename(path)
        _delete(draft)
        sync(path.parent)
        gone = {one for one in self._own if one.startswith(f"{name}/")} - {f"{name}/{file}" for file in files}
        if gone:
            self._write_list(self._own - gone)

    def remove(self, name: str) -> None:
        self._save_others(name)
        _delete(self._output.path / name)
        if name in self._own and self._list.exists():
            self._write_list({one for one in self._own if one != name and not one.startswith(f"{name}/")})

    def _save_others(self, name: str, keep: Path | None = None) -> None:
        """Move away what packline did not put there. A file that is in `keep` too is no loss."""
        path, folder = self._output.path / name, self._output.home / DISPLACED / secrets.token_hex(8)
        if path.is_symlink() or not path.exists():
            return
        for file in sorted(path.iterdir()) if path.is_dir() else [path]:
            own_name = file.relative_to(self._output.path).as_posix()
            if own_name not in self._own and not (keep and is_same(file, keep / file.relative_to(path))):
                (folder / own_name).parent.mkdir(parents=True, exist_ok=True)
                file.rename(folder / own_name)
                self.warnings.append(f"{file} is no part of the store, and was moved to {folder / own_name}.")

    def _write_list(self, names: set[str]) -> None:
        self._own = names
        write_atomically(self._list, json.dumps(sorted(names)).encode())


def _link_file(source: Path | str, target: Path | str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)
