"""From shards to the train and valid datasets that `Model.fit` takes."""

import os
from collections.abc import Callable
from typing import Any

from packline.core.arguments import at_least
from packline.core.errors import UsageError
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
    batch_size = at_least(1, "batch_size", batch_size)
    shuffle_buffer = at_least(0, "shuffle_buffer", shuffle_buffer)
    if not isinstance(cache, str | os.PathLike | None) or cache == "":
        raise UsageError(f"cache is None, 'disabled', 'ram' or a path prefix, not {cache!r}.")
    mode = "disabled" if cache is None else cache.lower() if isinstance(cache, str) else "disk"
    files = {"train": find_files(train_files)}
    if valid_files is not None:
        files["valid"] = find_files(valid_files)
    # One layout for both, or a list that happens to be short all through valid would be a scalar there.
    fields = find_layout([file for split in files.values() for file in split], layout)
    tf = tensorflow()
    plain = tf.autograph.experimental.do_not_convert

    def build(split: str, *, random: bool) -> Dataset:
        records = parsed(in_order(files[split]), fields)
        dataset = records.map(prepare, num_parallel_calls=tf.data.AUTOTUNE)
        _require_parts(dataset, 3, "prepare must return (input, target, valid, *extras).")
        dataset = dataset.filter(plain(lambda *parts: tf.reshape(tf.cast(parts[2], tf.bool), [])))
        if mode == "ram":
            dataset = dataset.cache()
        elif cache is not None and mode != "disabled":
            key = cache_key(files[split], fields, prepare, records.element_spec)
            dataset = cached(dataset, os.fspath(cache), split, key)
        if random and shuffle_buffer > 1:
            dataset = dataset.shuffle(shuffle_buffer)
        if augment is not None:
            dataset = augment(dataset, random)
            _require_parts(dataset, 2, "augment must return a dataset of (input, target, ...).")
        if not retain_all:
            dataset = dataset.map(plain(lambda *parts: parts[:2]))
        return dataset.batch(batch_size).prefetch(tf.data.AUTOTUNE)

    train = build("train", random=bool(randomize_train))
    return train, build("valid", random=False) if "valid" in files else None


def _require_parts(dataset: Dataset, count: int, message: str) -> None:
    spec = getattr(dataset, "element_spec", None)
    if not isinstance(spec, tuple) or len(spec) < count:
        raise UsageError(message)
