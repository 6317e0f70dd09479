"""Keep a bad image from costing memory, printing, or raising anything but Rejected."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from PIL import Image, ImageFile

from packline.core.errors import Reason, Rejected

# Pillow's limits, warning filters and standard error all belong to the whole process.
_process_state = threading.RLock()


def check_pixels(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise Rejected(
            Reason.TOO_LARGE, f"{width}x{height} is more than {max_pixels:,} pixels: raise image.max_pixels"
        )


@contextmanager
def reject_if_too_large() -> Iterator[None]:
    """Turn running out of room into a reject."""
    try:
        yield
    except (MemoryError, OverflowError):
        raise Rejected(Reason.TOO_LARGE, "it does not fit in memory") from None
    except Image.DecompressionBombError:
        raise Rejected(Reason.TOO_LARGE, "it has too many pixels: raise image.max_pixels") from None


@contextmanager
def configure_pillow(kind: str, max_pixels: int) -> Iterator[None]:
    """Put Pillow under our limit and silence it, then leave the process as it was found."""
    with _process_state, warnings.catch_warnings(action="ignore"), ExitStack() as stack:
        if kind == "TIFF":  # libtiff writes its complaints straight to the descriptor
            stack.enter_context(_no_stderr())
        before = Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES
        Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = max_pixels, False
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS, ImageFile.LOAD_TRUNCATED_IMAGES = before


@contextmanager
def _no_stderr() -> Iterator[None]:
    with open(os.devnull, "wb") as nowhere:
        saved = os.dup(2)
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(saved, 2)
            os.close(saved)
