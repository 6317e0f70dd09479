"""A disk cache of prepared records that is whole and current, or not there.

TensorFlow's own file cache serves whatever it finds under its name, and a killed run leaves a lock file
that fails the next one. So it is filled aside, then renamed to a digest of all that went into it.
"""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock

from packline.core.errors import UsageError
from packline.formats.tfrecord.layout import Layout, dump_layout
from packline.tfrecord.reading import Dataset, tensorflow

_OURS = re.compile(r"[0-9a-f]{32}(\.partial)?")


def cache_key(
    files: Iterable[Path | str], layout: Layout, prepare: Callable[[Any], Any], record_spec: Any
) -> str:
    """A string is a name that only TensorFlow can read, such as a URL."""
    digest = hashlib.sha256(dump_layout(layout))
    for file in files:
        digest.update(repr(_version_of(file)).encode())
    for part in _graph_parts(prepare, record_spec):
        digest.update(part)
    return digest.hexdigest()[:32]


def _version_of(file: Path | str) -> tuple[object, ...]:
    if isinstance(file, str):
        remote = tensorflow().io.gfile.stat(file)
        return file, remote.length, remote.mtime_nsec
    # The change time also catches an edit that kept the size and restored the modification time.
    status = file.stat()
    return bytes(file), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def cached(dataset: Dataset, prefix: str, split: str, key: str) -> Dataset:
    """Fill the cache unless it is there, and drop the split's outdated ones."""
    separator = "" if prefix.endswith("/") else "-"
    folder = Path(f"{prefix}{separator}{split}.cache").expanduser().absolute()
    with _lock(folder):
        for old in folder.iterdir():
            if old.name != key and _OURS.fullmatch(old.name):
                shutil.rmtree(old)
        if not (folder / key).exists():
            _fill(dataset, folder / f"{key}.partial")
            (folder / f"{key}.partial").rename(folder / key)
    return dataset.cache(str(folder / key / "records"))


def _fill(dataset: Dataset, folder: Path) -> None:
    folder.mkdir()
    count = tensorflow().autograph.experimental.do_not_convert(lambda seen, _: seen + 1)
    dataset.cache(str(folder / "records")).reduce(0, count)
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.fsync(file.fileno())


def _lock(folder: Path) -> contextlib.AbstractContextManager[object]:
    """Processes that start together wait for the first to fill the cache."""
    try:
        return FileLock(folder / "lock").acquire()
    except OSError as error:
        raise UsageError(f"The cache {folder} cannot be written ({error.strerror}).") from None


def _graph_parts(prepare: Callable[[Any], Any], record_spec: Any) -> Iterator[bytes]:
    """What `prepare` computes, without the serial numbers that differ from one trace to the next."""
    tf = tensorflow()
    traced = tf.function(prepare).get_concrete_function(record_spec)
    graph = traced.graph.as_graph_def()
    names = [re.escape(function.signature.name) for function in graph.library.function]
    numbered = re.compile('"(' + "|".join([*names, r"pyfunc_\d+"]) + ')"')
    texts = [numbered.sub("", str(part)) for part in (*graph.node, *graph.library.function)]
    yield from (text.encode() for text in sorted(texts))
    for tensor in traced.captured_inputs:
        if tensor.dtype not in (tf.resource, tf.variant):
            yield tf.io.serialize_tensor(tensor).numpy()
    for variable in traced.variables:
        yield tf.io.serialize_tensor(variable).numpy()
