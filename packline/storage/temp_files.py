"""Files that processes share. The first process that needs one makes it."""

from collections.abc import Callable
from pathlib import Path

import xxhash
from filelock import FileLock


def temp_path_for(folder: str, key: str, suffix: str) -> Path:
    return Path(folder, xxhash.xxh3_128_hexdigest(key.encode("utf-8", "surrogatepass")) + suffix)


def make_once(path: Path, make: Callable[[Path], None]) -> Path:
    suffix = path.suffix
    if not path.exists():
        with FileLock(path.with_suffix(f"{suffix}.lock")):
            if not path.exists():
                (draft := path.with_suffix(f"{suffix}.draft")).unlink(missing_ok=True)
                make(draft)
                draft.rename(path)
    return path
