"""TensorFlow reports a damaged record by its offset alone. This adds the shard's name.

It is done around the iterator, because a check inside the graph would slow every record and change the error's type.
"""

import re
from bisect import bisect_right
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, import_extra
from packline.formats.containers.tfrecord_frames import frame_offsets, read_frame

_OFFSET = re.compile(r"record at ([0-9]+)")


def translate_decode_errors(dataset: Any, files: list[Path]) -> Any:
    """The same dataset. It and its iterators stay TensorFlow's own objects, which Keras and checkpoints need."""
    data_loss = import_extra("tensorflow", "tensorflow").errors.DataLossError
    plain_iter = type(dataset).__iter__

    def named_iter(self: Any) -> Any:
        iterator = plain_iter(self)
        plain_next = type(iterator).__next__

        def named_next(self: Any) -> Any:
            try:
                return plain_next(self)
            except data_loss as error:
                offset = _OFFSET.search(error.message)
                for file in files:
                    if offset and _is_damaged_at(file, int(offset[1])):
                        message = f"{file} has a damaged record at byte {offset[1]}: copy or write it again."
                        raise data_loss(error.node_def, error.op, message) from None
                raise

        return _overriding(iterator, __next__=named_next)

    return _overriding(dataset, __iter__=named_iter)


def _overriding(instance: Any, **methods: Any) -> Any:
    instance.__class__ = type(type(instance).__name__, (type(instance),), methods)
    return instance


def _is_damaged_at(path: Path, offset: int) -> bool:
    with path.open("rb", buffering=0) as file:
        starts = frame_offsets(file.fileno())
        start = starts[bisect_right(starts, offset) - 1]
        try:
            if start < path.stat().st_size:
                read_frame(file.fileno(), start)
        except DataError:
            return True
    return False
