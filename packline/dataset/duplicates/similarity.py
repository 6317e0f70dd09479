"""Compare thumbnails, and give each a perceptual hash."""

import numpy as np
from numpy.typing import NDArray

from packline.imaging.thumbnails import EDGE

Thumbnails = NDArray[np.uint8]  # N x EDGE x EDGE x 3

# In grey levels between neighbouring cells. A picture with less is blank, and is like no other.
_MIN_DETAIL = 1.0
# Re-encoding and resizing change a thumbnail by less than this, as a share of its detail plus some levels.
_MAX_SHARE, _MAX_LEVELS = 0.07, 0.7
# The colours of a JPEG are coarser than its greys.
_MAX_COLOUR_LEVELS = 4.0
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
# RandomState, because its numbers never change.
_PLANES = np.random.RandomState(0).standard_normal((2 * EDGE * (EDGE - 1), 64)).astype(np.float32)
# Where two turns of a picture fit one template equally well, they seldom do so for the other.
TEMPLATES = 2
_TEMPLATES = np.random.RandomState(1).standard_normal((TEMPLATES, EDGE * EDGE)).astype(np.float32)
_CELLS = np.arange(EDGE * EDGE).reshape(EDGE, EDGE)
# Where each cell comes from in the eight mirror images and quarter turns. The last four swap width and height.
_TURNS = np.array(
    [
        cells[::down, ::across].ravel()
        for cells in (_CELLS, _CELLS.T)
        for down in (1, -1)
        for across in (1, -1)
    ]
)


def turn_alike(thumbnails: Thumbnails, template: int) -> tuple[Thumbnails, NDArray[np.bool_]]:
    """Turn each to where it is most like a template, so that all turns of one picture come out the same."""
    cells = thumbnails.reshape(len(thumbnails), -1, 3)
    best = ((cells @ _LUMA) @ _TEMPLATES[template][np.argsort(_TURNS)].T).argmax(axis=1)
    return cells[np.arange(len(cells))[:, None], _TURNS[best]].reshape(thumbnails.shape), best >= len(
        _TURNS
    ) // 2


def _compute_gradients(thumbnails: Thumbnails) -> NDArray[np.float32]:
    """Differences between neighbours. Unrelated photos often share their overall light, and seldom these."""
    grey = (thumbnails.reshape(-1, 3).astype(np.float32) @ _LUMA).reshape(-1, EDGE, EDGE)
    return np.hstack([np.diff(grey, axis=axis).reshape(len(grey), -1) for axis in (1, 2)])


def _compute_rms(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    root_mean_square: NDArray[np.float32] = np.sqrt(np.einsum("ij,ij->i", rows, rows) / rows.shape[1])
    return root_mean_square


def compute_hashes(thumbnails: Thumbnails) -> tuple[NDArray[np.uint64], NDArray[np.bool_]]:
    """A 64-bit hash of each thumbnail, and whether it has enough detail. Near copies differ in few bits."""
    gradients = _compute_gradients(thumbnails)
    hashes = np.packbits(gradients @ _PLANES > 0, axis=1).view("<u8").ravel()
    return hashes, _compute_rms(gradients) >= _MIN_DETAIL


def are_alike(ones: Thumbnails, others: Thumbnails) -> NDArray[np.bool_]:
    first, second = _compute_gradients(ones), _compute_gradients(others)
    detail = np.minimum(_compute_rms(first), _compute_rms(second))
    colours = _compute_rms((ones.astype(np.float32) - others).reshape(len(ones), -1))
    alike: NDArray[np.bool_] = _compute_rms(first - second) <= np.minimum(
        _MAX_SHARE * detail + _MAX_LEVELS, detail / 4
    )
    return alike & (colours <= _MAX_COLOUR_LEVELS)
