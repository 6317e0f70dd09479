"""From shards to the train and valid datasets that `Model.fit` takes."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packline.core.arguments import require_at_least
from packline.core.errors import UsageError
from packline.formats.tfrecord.layout import Layout
from packline.tfrecord.damage import translate_decode_errors
from packline.tfrecord.disk_cache import cache_key, cached
from packline.tfrecord.files import Files, LayoutOrPath, PathLike, find_files, find_layout
from packline.tfrecord.reading import Dataset, in_order, parsed, tensorflow

Prepare = Callable[[dict[str, Any]], Any]
Augment = Callable[[Dataset, bool], Dataset]


def pipeline(
    train_files: Files,
    valid_files: Files | None,
    prepare: Prepare,
    augment: Augment | None,
    layout: LayoutOrPath | None = None,
    batch_size: int = 32,
    shuffle_buffer: int = 128,
    retain_all: bool = False,
    randomize_train: bool = True,
    cache: PathLike | None = None,
) -> tuple[Dataset, Dataset]:
    """Prepare, drop the invalid, cache, shuffle, augment, drop the extras, batch and prefetch.

    `prepare(record)` returns `(input, target, valid, *extras)`, and `augment(dataset, random)` gets a dataset
    of those. `cache` is None, "disabled", "ram" or a path prefix. With no valid files, valid is None.
    """
    steps = Steps(prepare, augment, batch_size, shuffle_buffer, retain_all, cache)
    files = {"train": find_files(train_files)}
    if valid_files is not None:
        files["valid"] = find_files(valid_files)
    # One layout for both, or a list that happens to be short all through valid would be a scalar there.
    fields = find_layout([file for split in files.values() for file in split], layout)

    def build(split: str, *, random: bool) -> Dataset:
        dataset = steps.valid_records(in_order(files[split]), fields, split, files[split])
        return translate_decode_errors(steps.batches(dataset, random=random), files[split])

    train = build("train", random=bool(randomize_train))
    return train, build("valid", random=False) if "valid" in files else None


@dataclass
class Steps:
    """The two halves of a pipeline, as `pipeline` describes them."""

    prepare: Prepare
    augment: Augment | None
    batch_size: int
    shuffle_buffer: int
    retain_all: bool
    cache: PathLike | None

    def __post_init__(self) -> None:
        self.batch_size = require_at_least(1, "batch_size", self.batch_size)
        self.shuffle_buffer = require_at_least(0, "shuffle_buffer", self.shuffle_buffer)
        if not isinstance(self.cache, str | os.PathLike | None) or self.cache == "":
            raise UsageError(f"cache is None, 'disabled', 'ram' or a path prefix, not {self.cache!r}.")

    @property
    def caches_on_disk(self) -> bool:
        is_word = isinstance(self.cache, str) and self.cache.lower() in ("disabled", "ram")
        return self.cache is not None and not is_word

    def valid_records(
        self, serialized: Dataset, layout: Layout, cache_name: str, files: Iterable[Path | str]
    ) -> Dataset:
        """Parse, prepare, drop the invalid and cache. `files` is gone through only for a disk cache."""
        tf = tensorflow()
        records = parsed(serialized, layout)
        dataset = records.map(self.prepare, num_parallel_calls=tf.data.AUTOTUNE)
        _require_parts(dataset, 3, "prepare must return (input, target, valid, *extras).")
        dataset = dataset.filter(plain(lambda *parts: tf.reshape(tf.cast(parts[2], tf.bool), [])))
        if self.cache is None or not self.caches_on_disk:
            return dataset.cache() if str(self.cache).lower() == "ram" else dataset
        key = cache_key(files, layout, self.prepare, records.element_spec)
        return cached(dataset, os.fspath(self.cache), cache_name, key)

    def batches(self, dataset: Dataset, *, random: bool) -> Dataset:
        if random and self.shuffle_buffer > 1:
            dataset = dataset.shuffle(self.shuffle_buffer)
        if self.augment is not None:
            dataset = self.augment(dataset, random)
            _require_parts(dataset, 2, "augment must return a dataset of (input, target, ...).")
        if not self.retain_all:
            dataset = dataset.map(plain(lambda *parts: parts[:2]))
        return dataset.batch(self.batch_size).prefetch(tensorflow().data.AUTOTUNE)


def plain(function: Callable[..., Any]) -> Any:
    return tensorflow().autograph.experimental.do_not_convert(function)


def _require_parts(dataset: Dataset, count: int, message: str) -> None:
    spec = getattr(dataset, "element_spec", None)
    if not isinstance(spec, tuple) or len(spec) < count:
        raise UsageError(message)
