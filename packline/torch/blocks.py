"""A batch's arrays in one block of memory. Each tensor that left a worker by itself would cost a file descriptor."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

# A smaller array goes through the pipe as quickly. Images never do, since they lie in the block.
_LEAST_BYTES, _ALIGNMENT = 16 << 10, 64
_NUMPY_TYPES = (
    torch.uint8,
    torch.bool,
    torch.int32,
    torch.int64,
    torch.float16,
    torch.float32,
    torch.float64,
)


class Block:
    """A worker reuses a few in turn: allocating shared memory costs a third as much as decoding into it."""

    def __init__(self, *, is_shared: bool) -> None:
        self._is_shared, self._used = is_shared, 0
        self.memory = torch.empty(0, dtype=torch.uint8)
        self._bytes: NDArray[np.uint8] = self.memory.numpy()

    def clear(self) -> None:
        self._used = 0

    def _grow(self, size: int) -> None:
        """The arrays in the old memory stay valid, but are no longer in the block."""
        # A block that was too small once has batches that vary, so it gets room to spare.
        size += size // 4 * bool(len(self._bytes))
        memory = torch.empty(size, dtype=torch.uint8)
        self.memory = memory.share_memory_() if self._is_shared else memory
        self._bytes, self._used = self.memory.numpy(), 0

    def allocate(self, size: int, expected: int = 0) -> NDArray[np.uint8]:
        """`expected` is how many more bytes are likely to follow."""
        if self._used + size > len(self._bytes):
            self._grow(self._used + size + expected)
        self._used += size
        return self._bytes[self._used - size : self._used]

    def find_offset(self, array: NDArray[Any]) -> int | None:
        offset = array.ctypes.data - self._bytes.ctypes.data
        return offset if 0 <= offset < len(self._bytes) and array.flags.c_contiguous else None

    def stack(self, images: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
        """They have one shape, and were allocated one after the other. So they mostly need no copy."""
        if (start := self.find_offset(images[0])) is None:
            return np.stack(images)
        return self._bytes[start : start + len(images) * images[0].size].reshape(
            len(images), *images[0].shape
        )

    def pack(self, batch: Any) -> Any:
        if not isinstance(batch, dict):
            return batch
        arrays: list[NDArray[Any]] = []
        _map_leaves(
            batch, lambda value: arrays.extend([] if (array := self._as_array(value)) is None else [array])
        )
        outside = sum(one.nbytes + _ALIGNMENT for one in arrays if self.find_offset(one) is None)
        if self._used + outside > len(self._bytes):
            self._grow(sum(one.nbytes + _ALIGNMENT for one in arrays))
        return PackedBatch(self.memory, _map_leaves(batch, self._place))

    def _as_array(self, value: Any) -> NDArray[Any] | None:
        """None for what is better sent as it is. A tensor that torch has stacked in a worker is shared already."""
        if (
            type(value) is torch.Tensor
            and value.dtype in _NUMPY_TYPES
            and value.is_cpu
            and not value.is_shared()
        ):
            return np.asarray(value.detach().numpy()) if value.numel() else None
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return value if value.nbytes >= _LEAST_BYTES or (value.dtype == np.uint8 and value.size) else None
        return None

    def _place(self, value: Any) -> Any:
        if (array := self._as_array(value)) is None:
            return value
        if (offset := self.find_offset(array)) is None:
            offset = self._used = -(-self._used // _ALIGNMENT) * _ALIGNMENT
            self.allocate(array.nbytes).view(array.dtype).reshape(array.shape)[...] = array
        return _Slot(offset, array.shape, array.dtype.str)


class _Slot(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    dtype: str


def _map_leaves(batch: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A field is one value, or a list with a value for each record."""
    return {name: list(map(change, own)) if type(own) is list else change(own) for name, own in batch.items()}


class PackedBatch:
    """What a worker sends. It has to be unpacked before that worker comes round to its block again."""

    def __init__(self, memory: Any, fields: dict[str, Any]) -> None:
        self._memory, self._fields = memory, fields

    def unpack(self, copy: Callable[[NDArray[Any]], Any] = np.copy) -> dict[str, Any]:
        data = self._memory.numpy()

        def take(value: Any) -> Any:
            return (
                copy(np.ndarray(value.shape, value.dtype, data, value.offset))
                if type(value) is _Slot
                else value
            )

        return _map_leaves(self._fields, take)

    def pin_memory(self) -> dict[str, Any]:
        """A DataLoader calls this where there is a GPU. Pinning is the one copy then."""
        fields = self.unpack(torch.from_numpy)
        return _map_leaves(fields, lambda value: value.pin_memory() if torch.is_tensor(value) else value)
