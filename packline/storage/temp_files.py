"""Files that a run's processes share, and that whichever needs one first makes."""

import fcntl
from collections.abc import Callable
from pathlib import Path

import xxhash


def temp_path_for(folder: str, key: str, suffix: str) -> Path:
    return Path(folder, xxhash.xxh3_128_hexdigest(key.encode("utf-8", "surrogatepass")) + suffix)


def make_once(path: Path, make: Callable[[Path], None]) -> Path:
    suffix = path.suffix
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.with_suffix(f"{suffix}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not path.exists():
                (draft := path.with_suffix(f"{suffix}.draft")).unlink(missing_ok=True)
                make(draft)
                draft.rename(path)
    return path
