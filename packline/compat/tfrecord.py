"""The names of the TFRecord writer and `tf.data` kit that `packline.tfrecord` replaces."""

import os
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from packline.core.errors import DataError
from packline.formats.tfrecord.example import decode, encode
from packline.formats.tfrecord.layout import Layout, checked_layout, layout_of
from packline.tfrecord import parser, pipeline, read
from packline.tfrecord.files import Files, PathLike
from packline.tfrecord.reading import Dataset, tensorflow
from packline.tfrecord.training import Augment, Prepare
from packline.tfrecord.writer import ShardSet

__all__ = ["TfrReader", "TfrWriter", "data_pipe", "make_tfr_parser", "tfr_serialize"]

_writers: "weakref.WeakValueDictionary[tuple[str, str], TfrWriter]" = weakref.WeakValueDictionary()


def tfr_serialize(**fields: Any) -> tuple[dict[str, Any], Layout]:
    """The fields as `tf.train.Feature`s, and their layout."""
    layout = layout_of(fields)
    features = tensorflow().train.Example.FromString(encode(fields, layout)).features.feature
    return {name: features[name] for name in fields}, layout


class TfrWriter:
    """Each shard appears as it fills, and the last when the writer is closed or collected, or at exit."""

    def __init__(self, opath: PathLike = "tfrs_fg", data_set: str = "fg", tfr_size: int = 64) -> None:
        self._shards = ShardSet(opath, data_set, tfr_size)
        weakref.finalize(self, self._shards.close)
        # A notebook cell that runs again makes its new writer while the old one is still alive.
        place = os.path.realpath(opath), data_set
        if earlier := _writers.get(place):
            earlier.close()
        _writers[place] = self

    def write_record(self, rec: Mapping[str, Any], layout: Layout) -> None:
        train = tensorflow().train
        for name, feature in rec.items():
            if not isinstance(feature, train.Feature):
                raise DataError(f"Field {name!r} is no tf.train.Feature: pass what tfr_serialize returns.")
        layout = checked_layout(layout)
        example = train.Example(features=train.Features(feature=rec))
        # Decoding proves that the features fit the layout, and encoding puts them in a fixed order.
        self._shards.add(encode(decode(example.SerializeToString(), layout), layout), layout)
        self._shards.publish_full_shards()

    def close(self) -> None:
        self._shards.close()


def make_tfr_parser(layout_fn: PathLike = "tfrs/layout.pkl") -> Callable[[Any], dict[str, Any]]:
    return parser(layout_fn)


class TfrReader:
    """`class_num` is not needed: `resample` counts the classes in the files."""

    def __init__(
        self,
        layout_fn: PathLike,
        tfr_list: Files,
        batch_size: int = 1,
        repeat: int | None = 1,
        shuffle: bool = False,
        resample: bool = False,
        class_num: int = 2,
    ) -> None:
        balance = "class_id" if resample else None
        self._dataset = read(
            tfr_list, layout_fn, batch_size=batch_size, repeat=repeat, shuffle=shuffle, balance=balance
        )

    def items(self) -> Dataset:
        return self._dataset


def data_pipe(
    get_fnames_func: Callable[[], tuple[Files, Files, PathLike]],
    get_data_func: Prepare,
    augment_func: Augment | None,
    batch_size: int = 32,
    nshuffle: int = 128,
    retain_all: bool = False,
    randomize_train: bool = True,
    cache: PathLike | None = None,
) -> tuple[Dataset, Dataset]:
    train_files, valid_files, layout = get_fnames_func()
    no_valid = isinstance(valid_files, list | tuple) and not valid_files
    train, valid = pipeline(
        train_files,
        None if no_valid else valid_files,
        get_data_func,
        augment_func,
        layout=layout,
        batch_size=batch_size,
        shuffle_buffer=nshuffle,
        retain_all=retain_all,
        randomize_train=randomize_train,
        cache=cache,
    )
    return train, train.take(0) if valid is None else valid
