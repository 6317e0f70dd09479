"""The lists of files and the layouts that the replaced TFRecord kit takes, and `packline.tfrecord` does not."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from packline.core.errors import UsageError
from packline.formats.tfrecord.layout import Layout, checked_layout
from packline.storage.urls import is_url
from packline.tfrecord.files import find_files, given_layout
from packline.tfrecord.reading import Dataset, file_names, tensorflow

_TEXT_AND_TIME_DTYPES = ("<U", "|S", "datetime64", "timedelta64")


def readable(layout: Any) -> Layout:
    """An array of text or times has no tensor, so it is read as its raw bytes. `int` stands for int32."""

    def spec_for(spec: Any) -> Any:
        if not isinstance(spec, Mapping) or "shape" not in spec:
            return spec
        if str(spec.get("dtype")).startswith(_TEXT_AND_TIME_DTYPES):
            return {"dtype": "str"}
        return {**spec, "dtype": "int32"} if str(spec.get("dtype")) == "int" else spec

    if isinstance(layout, Mapping):
        layout = {name: spec_for(spec) for name, spec in layout.items()}
    return checked_layout(layout)


def readable_layout(layout_fn: Any) -> Layout:
    return given_layout(layout_fn, readable)


class Shards:
    """Files on this disk are found and checked. URLs, and names that only a graph knows, are left to TensorFlow."""

    def __init__(self, given: Any) -> None:
        tf = tensorflow()
        self.local: list[Path] = []
        self._names = given
        if isinstance(given, tf.data.Dataset) or tf.is_symbolic_tensor(given):
            return
        if tf.is_tensor(given) or isinstance(given, np.ndarray):
            given = np.asarray(given).ravel()
        elif isinstance(given, str | bytes | os.PathLike):
            given = [given]
        names = [os.fsdecode(name.numpy() if tf.is_tensor(name) else name) for name in given]
        if names and not any(map(is_url, names)):
            self.local = find_files(names)
        self._names = file_names(self.local) if self.local else tf.constant(names, tf.string)

    def records(self, *, side_by_side: bool = False) -> Dataset:
        data = tensorflow().data
        return data.TFRecordDataset(self._names, num_parallel_reads=data.AUTOTUNE if side_by_side else None)

    def once(self) -> "Shards":
        """For a pass that must end."""
        return self if self.local else Shards(list(self.files()))

    def files(self) -> Iterator[Path | str]:
        if self.local:
            yield from self.local
            return
        data = tensorflow().data
        names = self._names
        names = names if isinstance(names, data.Dataset) else data.Dataset.from_tensor_slices(names)
        if names.cardinality() == data.INFINITE_CARDINALITY:
            raise UsageError("The dataset of file names never ends: repeat the result instead.")
        yield from sorted(map(os.fsdecode, names.as_numpy_iterator()))

    def name(self) -> str:
        """Tells this list from others, such as other folds, whose caches have the same prefix."""
        return hashlib.sha256(b"\0".join(map(os.fsencode, self.files()))).hexdigest()[:16]
