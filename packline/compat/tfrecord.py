"""The names of the TFRecord writer and `tf.data` kit that `packline.tfrecord` replaces."""

import os
import sys
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from packline.compat.tfrecord_inputs import Shards, readable, readable_layout
from packline.core.arguments import require_at_least
from packline.core.errors import DataError, UsageError
from packline.formats import pickles
from packline.formats.tfrecord.example import decode, encode
from packline.formats.tfrecord.layout import LAYOUT_FILE, Layout, first_difference, infer_layout, layout_of
from packline.storage.disk import write_atomically
from packline.tfrecord import parser
from packline.tfrecord.damage import translate_decode_errors
from packline.tfrecord.files import PathLike, find_layout
from packline.tfrecord.reading import Dataset, balanced, class_counts, parsed, shuffled, tensorflow
from packline.tfrecord.training import Augment, Prepare, Steps, plain
from packline.tfrecord.writer import ShardSet

__all__ = [
    "TfrReader",
    "TfrWriter",
    "chake_dir",
    "data_pipe",
    "g_layout",
    "get_next_batch",
    "layout_consitency_check",
    "layout_save",
    "make_tfr_parser",
    "tfr_serialize",
]

# The layout of the record that was written or checked last.
g_layout: Layout | None = None

_SHUFFLED_BATCHES = 100
_writers: "weakref.WeakValueDictionary[tuple[str, str], TfrWriter]" = weakref.WeakValueDictionary()


def chake_dir(directory: PathLike) -> PathLike:
    os.makedirs(directory, exist_ok=True)
    return directory


def layout_consitency_check(layout: Layout) -> None:
    global g_layout
    if g_layout and (difference := first_difference(readable(layout), readable(g_layout))):
        raise DataError(f"The layout is not the earlier one: {difference}.")
    g_layout = layout


def layout_save(opath: PathLike = "tfrs") -> None:
    if g_layout is None:
        raise UsageError("There is no layout to save: write a record first.")
    write_atomically(Path(opath) / LAYOUT_FILE, pickles.dumps(g_layout))


def _bytes_feature(value: bytes) -> Any:
    return tensorflow().train.Feature(bytes_list={"value": [value]})


def _float_feature(value: float) -> Any:
    return tensorflow().train.Feature(float_list={"value": [value]})


def _int64_feature(value: int) -> Any:
    return tensorflow().train.Feature(int64_list={"value": [value]})


def tfr_serialize(**fields: Any) -> tuple[dict[str, Any], Layout]:
    """The fields as `tf.train.Feature`s, and their layout."""
    features, layout = {}, {}
    for name, value in fields.items():
        features[name], layout[name] = _serialize(name, value)
    return features, layout


def _serialize(name: str, value: Any) -> tuple[Any, dict[str, Any]]:
    if isinstance(value, bytes):
        return _bytes_feature(value), {"dtype": "bytes"}
    if isinstance(value, np.ndarray) and value.dtype.kind in "SUMm":
        return _bytes_feature(value.tobytes()), {"shape": value.shape, "dtype": str(value.dtype)}
    # A bool is an int, and np.float64 a float. `Writer` would keep their own types.
    record = {
        name: int(value) if isinstance(value, int) else float(value) if isinstance(value, float) else value
    }
    layout = layout_of(record)
    return tensorflow().train.Example.FromString(encode(record, layout)).features.feature[name], layout[name]


class TfrWriter:
    """Each shard appears as it fills, and the last when the writer is closed or collected, or at exit."""

    def __init__(self, opath: PathLike = "tfrs_fg", data_set: str = "fg", tfr_size: int | None = 64) -> None:
        self.opath, self.data_set, self.tfr_size = opath, data_set, tfr_size
        # The records in the last shard, and the shards begun.
        self.rec_nn = self.tfr_nn = 0
        # What has the last shard open. Closing it closes the set.
        self.writer: ShardSet | None = None
        self._shards = ShardSet(opath, str(data_set), sys.maxsize if tfr_size in (None, -1) else tfr_size)
        self._finish = weakref.finalize(self, self._shards.close)
        # A notebook cell that runs again makes its new writer while the old one is still alive.
        place = os.path.realpath(opath), str(data_set)
        if earlier := _writers.get(place):
            earlier.close()
        _writers[place] = self

    def write_record(self, rec: Mapping[str, Any], layout: Layout) -> None:
        global g_layout
        train = tensorflow().train
        for name, feature in rec.items():
            if not isinstance(feature, train.Feature):
                raise DataError(f"Field {name!r} is no tf.train.Feature: pass what tfr_serialize returns.")
        stored = readable(layout)
        example = train.Example(features=train.Features(feature=rec)).SerializeToString()
        # Features that the layout leaves out are kept.
        whole = stored if rec.keys() <= stored.keys() else infer_layout([example]) | stored
        # Decoding proves that the features fit the layout, and encoding puts them in a fixed order.
        self._shards.add(encode(decode(example, whole), whole), stored)
        self._shards.publish_full_shards()
        if self.rec_nn in (0, self.tfr_size):
            self.rec_nn, self.tfr_nn = 0, self.tfr_nn + 1
        self.rec_nn += 1
        self.writer, g_layout = self._shards, layout

    def close(self) -> None:
        self._shards.close()

    def __del__(self) -> None:
        """Old code calls this by name to end the last shard."""
        if finish := vars(self).get("_finish"):
            finish()


def make_tfr_parser(layout_fn: PathLike = "tfrs/layout.pkl") -> Callable[[Any], dict[str, Any]]:
    return parser(readable_layout(layout_fn))


class TfrReader:
    """`class_num` is not needed: `resample` counts the classes in the files."""

    def __init__(
        self,
        layout_fn: PathLike,
        tfr_list: Any,
        batch_size: int = 1,
        repeat: int | None = 1,
        shuffle: bool = False,
        resample: bool = False,
        class_num: int = 2,
    ) -> None:
        batch_size = require_at_least(1, "batch_size", batch_size)
        repeat = None if repeat in (None, -1) else require_at_least(0, "repeat", repeat)
        shards = Shards(tfr_list)
        layout, records = _layout(layout_fn, shards.local), shards.records()
        if shuffle:
            records = (
                shuffled(shards.local, None)
                if shards.local
                else records.shuffle(_SHUFFLED_BATCHES * batch_size)
            )
        dataset = parsed(records, layout)
        if resample:
            counts = class_counts(shards.once().records(), shards.local, layout, "class_id")
            dataset = balanced(dataset, "class_id", counts, None)
        # Each pass ends with its own short batch.
        batches = dataset.ragged_batch(batch_size).repeat(repeat)
        self.dataset = translate_decode_errors(batches.prefetch(tensorflow().data.AUTOTUNE), shards.local)

    def items(self) -> Dataset:
        return self.dataset


def get_next_batch(layout_fn: PathLike, tfr_list: Any, batch_size: int = 1) -> dict[str, Any]:
    """One batch of shuffled records."""
    batch: dict[str, Any] = next(iter(TfrReader(layout_fn, tfr_list, batch_size, shuffle=True).dataset))
    return batch


def data_pipe(
    get_fnames_func: Callable[[], tuple[Any, Any, PathLike]],
    get_data_func: Prepare,
    augment_func: Augment | None,
    batch_size: int = 32,
    nshuffle: int = 128,
    retain_all: bool = False,
    randomize_train: bool = True,
    cache: PathLike | bool | None = None,
) -> tuple[Dataset, Dataset]:
    prefix = (cache if isinstance(cache, os.PathLike) else str(cache)) if cache else None
    steps = Steps(get_data_func, augment_func, batch_size, nshuffle, retain_all, prefix)
    train_files, valid_files, layout_fn = get_fnames_func()
    train, valid = Shards(train_files), Shards([] if valid_files is None else valid_files)
    layout = _layout(layout_fn, train.local + valid.local)

    def build(shards: Shards, *, random: bool) -> Dataset:
        name = shards.name() if steps.caches_on_disk else ""
        dataset = steps.valid_records(shards.records(side_by_side=True), layout, name, shards.files())
        # The kit takes five parts, and drops the flag. With any other number, this is `pipeline`.
        if len(dataset.element_spec) == 5:
            dataset = dataset.map(plain(lambda *parts: parts[:2] + parts[3:]))
        return translate_decode_errors(steps.batches(dataset, random=random), shards.local)

    return build(train, random=bool(randomize_train)), build(valid, random=False)


def _layout(layout_fn: PathLike | None, files: list[Path]) -> Layout:
    return find_layout(files, None) if layout_fn is None and files else readable_layout(layout_fn)
