"""When two thumbnails show the same picture, and a hash that puts such thumbnails close together."""

import numpy as np
from numpy.typing import NDArray

from packline.imaging.thumbnails import EDGE

Thumbnails = NDArray[np.uint8]  # N x EDGE x EDGE x 3

# In grey levels between neighbouring cells. A picture with less is blank, and is like no other.
_LEAST_DETAIL = 1.0
# Re-encoding and resizing change a thumbnail by less than this, as a share of its detail plus some levels.
_MOST_SHARE, _MOST_LEVELS = 0.07, 0.7
# The colours of a JPEG are coarser than its greys.
_MOST_COLOUR_LEVELS = 4.0
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# RandomState, because its numbers never change.
_PLANES = np.random.RandomState(0).standard_normal((2 * EDGE * (EDGE - 1), 64)).astype(np.float32)


def _steps(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Differences between neighbours. Unrelated photos often share their overall light, and seldom these."""
    grey = (thumbnails.reshape(-1, 3).astype(np.float32) @ _LUMA).reshape(-1, EDGE, EDGE)
    return np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])


def _size(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    root_mean_square: NDArray[np.float32] = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])
    return root_mean_square


def hashes(thumbnails: Thumbnails) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """64 bits for each, of which near copies differ in few; and whether it has any detail to go by."""
    steps = _steps(thumbnails)
    return np.packbits(steps @ _PLANES > 0, axis=1).view("<u8").ravel(), _size(steps) >= _LEAST_DETAIL


def are_alike(ones: Thumbnails, others: Thumbnails) -> NDArray[np.bool_]:
    first, second = _steps(ones), _steps(others)
    detail = np.minimum(_size(first), _size(second))
    colours = _size((ones.astype(np.float32) - others).reshape(len(ones), -1))
    alike: NDArray[np.bool_] = _size(first - second) <= np.minimum(
        _MOST_SHARE * detail + _MOST_LEVELS, detail / 4
    )
    return alike & (colours <= _MOST_COLOUR_LEVELS)
