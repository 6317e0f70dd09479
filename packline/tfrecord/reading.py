"""Shards as a `tf.data.Dataset` of dicts."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np

from packline.core.arguments import require_at_least
from packline.core.errors import DataError, UsageError, import_extra
from packline.core.messages import did_you_mean
from packline.formats.containers.tfrecord_frames import read_file
from packline.formats.tfrecord.layout import Layout, describe
from packline.tfrecord.damage import translate_decode_errors
from packline.tfrecord.files import Files, LayoutOrPath, find_files, find_layout, given_layout

Dataset = Any  # tf.data.Dataset, which cannot be named without importing TensorFlow
Parser = Callable[[Any], dict[str, Any]]

_SHUFFLE_BYTES = 256 << 20
_SHUFFLE_RECORDS = 100_000
_SHUFFLE_FILES = 16
# decode_raw lacks these two, so they are read as signed and reinterpreted.
_DECODED_AS = {"uint32": "int32", "uint64": "int64"}


def tensorflow() -> Any:
    return import_extra("tensorflow", "tensorflow")


def parser(layout: LayoutOrPath) -> Parser:
    """A function from one serialized record to a dict of tensors. `layout` is a dict or a file's path."""
    fields = given_layout(layout)
    tf = tensorflow()
    features = {name: _feature(spec) for name, spec in fields.items()}

    def parse(serialized: Any) -> dict[str, Any]:
        record: dict[str, Any] = tf.io.parse_single_example(serialized, features)
        for name, spec in fields.items():
            if "shape" in spec:
                dtype = spec["dtype"]
                flat = tf.io.decode_raw(record[name], _DECODED_AS.get(dtype, dtype))
                flat = tf.bitcast(flat, dtype) if dtype in _DECODED_AS else flat
                record[name] = tf.reshape(flat, spec["shape"])
        return record

    return cast("Parser", tf.autograph.experimental.do_not_convert(parse))


def read(
    files_or_folder: Files,
    layout: LayoutOrPath | None = None,
    name: str | None = None,
    batch_size: int = 1,
    repeat: int | None = 1,
    shuffle: bool = False,
    balance: str | None = None,
    seed: int | None = None,
) -> Dataset:
    """Batches of records. `repeat=None` never ends; `balance` names a field whose classes are evened out."""
    batch_size = require_at_least(1, "batch_size", batch_size)
    repeat = None if repeat in (None, -1) else require_at_least(0, "repeat", repeat)
    files = find_files(files_or_folder, name)
    fields = find_layout(files, layout)
    dataset = parsed(shuffled(files, seed) if shuffle else in_order(files), fields)
    if balance is not None:
        dataset = balanced(dataset, balance, class_counts(in_order(files), files, fields, balance), seed)
    # Only the lists of varying length become ragged.
    batches = dataset.repeat(repeat).ragged_batch(batch_size)
    return translate_decode_errors(batches.prefetch(tensorflow().data.AUTOTUNE), files)


def in_order(files: list[Path]) -> Dataset:
    return tensorflow().data.TFRecordDataset(file_names(files))


def parsed(records: Dataset, layout: Layout) -> Dataset:
    return records.map(parser(layout), num_parallel_calls=tensorflow().data.AUTOTUNE)


def file_names(files: list[Path]) -> Any:
    return tensorflow().constant([bytes(file) for file in files])


def _feature(spec: dict[str, Any]) -> Any:
    tf = tensorflow()
    dtype = tf.string if "shape" in spec or spec["dtype"] == "str" else tf.as_dtype(spec["dtype"])
    return tf.io.RaggedFeature(dtype) if spec.get("repeated") else tf.io.FixedLenFeature([], dtype)


def shuffled(files: list[Path], seed: int | None) -> Dataset:
    """Mixes shards as well as records, since sets are often written one class after another."""
    tf = tensorflow()
    first = next((record for file in files for record in read_file(file)), b"")
    buffer = min(max(_SHUFFLE_BYTES // (len(first) + 1), 2), _SHUFFLE_RECORDS)
    names = tf.data.Dataset.from_tensor_slices(file_names(files)).shuffle(len(files), seed=seed)
    return names.interleave(tf.data.TFRecordDataset, cycle_length=_SHUFFLE_FILES).shuffle(buffer, seed=seed)


def class_counts(records: Dataset, files: list[Path], layout: Layout, field: str) -> Counter[Any]:
    if field not in layout:
        raise UsageError(did_you_mean("field to balance on", str(field), layout))
    spec = layout[field]
    if spec.get("repeated") or math.prod(spec.get("shape", ())) != 1:
        raise UsageError(f"`balance` needs one class a record, but {field!r} is {describe(spec)}.")
    counts: Counter[Any] = Counter()
    for batch in translate_decode_errors(
        parsed(records, {field: spec}).batch(1024), files
    ).as_numpy_iterator():
        counts.update(batch[field].ravel().tolist())
    if any(label != label for label in counts):
        raise DataError(f"`balance` needs a class in every record, but {field!r} is NaN in some.")
    return counts


def balanced(dataset: Dataset, field: str, counts: Counter[Any], seed: int | None) -> Dataset:
    """Rejection sampling down to the rarest class.

    `Dataset.rejection_resample` mixes in the start of the unfiltered stream, which skews a set that is
    sorted by class and never reaches the later records of the common ones.
    """
    if not counts:
        return dataset
    tf = tensorflow()
    classes = tf.constant(list(counts), dataset.element_spec[field].dtype)
    rarest, scale = min(counts.values()), 1 << 30
    limits = tf.constant(np.array([rarest * scale // n for n in counts.values()], np.int64))

    def accepted(record: dict[str, Any], draw: Any) -> Any:
        position = tf.argmax(tf.equal(classes, tf.reshape(record[field], [])))
        return draw % scale < tf.gather(limits, position)

    draws = tf.data.Dataset.random(seed=seed, rerandomize_each_iteration=True)
    plain = tf.autograph.experimental.do_not_convert
    return tf.data.Dataset.zip((dataset, draws)).filter(plain(accepted)).map(plain(lambda record, _: record))
