"""Where things lie in an output, and the lock that lets one run write there."""

import fcntl
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from packline.core.errors import UsageError
from packline.core.own_files import SIDECAR
from packline.dataset.manifest import Manifest, read_manifest


@dataclass(frozen=True)
class StagingFolder:
    path: Path

    @property
    def info(self) -> Path:
        """Says what the folder holds. Without it the folder is waste."""
        return self.path / "stage.json"

    @property
    def store(self) -> Path:
        return self.path / "store"

    @property
    def index(self) -> Path:
        return self.path / "index.sqlite"

    @property
    def cache(self) -> Path:
        return self.path / "cache"


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    # The path names a store itself, and packline's files lie in a folder beside it.
    single: bool = False

    @property
    def home(self) -> Path:
        return self.path.with_name(self.path.name + SIDECAR) if self.single else self.path

    @property
    def work(self) -> Path:
        return self.home / ".work"

    @property
    def stages(self) -> Path:
        return self.work / "stages"

    @property
    def listings(self) -> Path:
        return self.work / "listings"

    @property
    def kept(self) -> Path:
        return self.work / "kept"

    def stage(self, token: str) -> StagingFolder:
        return StagingFolder(self.stages / token)

    def cache_file(self, name: str) -> Path:
        """A file that spares the next run some work. Of names that start with the same word, one is kept."""
        self.kept.mkdir(exist_ok=True)
        for other in self.kept.glob(f"{name.partition('-')[0]}-*"):
            if other.name != name:
                other.unlink()
        return self.kept / name

    def store(self, name: str) -> Path:
        return self.path if self.single else self.path / name

    def index(self, token: str) -> Path:
        return self.home / "index" / f"{token}.sqlite"

    @staticmethod
    def is_old_index(name: str, manifest: Manifest) -> bool:
        token = re.fullmatch(r"([0-9a-f]{16})\.sqlite", name)
        return token is not None and token[1] not in manifest.list_tokens()

    def manifest(self) -> Manifest:
        return read_manifest(self.home) or Manifest()

    @contextmanager
    def lock(self, on_wait: Callable[[], None] | None = None) -> Iterator[None]:
        """Hold the lock, which the system drops when this process ends. With `on_wait`, wait for it."""
        made = [folder for folder in (self.work, *self.work.parents) if not folder.exists()]
        path = self.work / "packline.lock"
        while (descriptor := _take(path)) is None:
            if on_wait is None:
                raise UsageError(
                    f"Another run holds the lock on {self.path}: wait for it to end, or stop it."
                )
            on_wait()
            time.sleep(0.2)
        try:
            yield
        finally:
            # A first run that was refused leaves nothing behind.
            with suppress(OSError):
                left = os.listdir(self.home) + os.listdir(self.work) if self.home in made else []
                if left == [".work", path.name]:
                    path.unlink()
                    for folder in made:
                        folder.rmdir()
            os.close(descriptor)


def _take(path: Path) -> int | None:
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # The last holder may have deleted the file just as we opened it.
        if os.path.samestat(os.fstat(descriptor), path.stat()):
            return descriptor
    except (BlockingIOError, FileNotFoundError):
        pass
    os.close(descriptor)
    return None
