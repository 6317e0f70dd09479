"""The layout of an `.npz` file, from its arrays' headers alone."""

import io
import math
import threading
import tokenize
import warnings
import zipfile
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from packline.core.errors import Reason, Rejected, UsageError
from packline.formats.tfrecord.layout import Layout
from packline.storage.trees.base import too_large
from packline.storage.trees.zip import DAMAGE, unsupported

_HEADER_BYTES = 1 << 14
# The warning filters belong to the whole process.
_ONE_FILTER_AT_A_TIME = threading.Lock()


def layout_of(file: IO[bytes], max_bytes: int) -> Layout:
    """Raises Rejected for a file that is damaged, needs pickle, or would swell past the limit."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename.removesuffix(".npy"))
            if not members:
                raise Rejected(Reason.EMPTY, "the file holds no arrays")
            if sum(member.file_size for member in members) > max_bytes:
                raise too_large("the unpacked file", max_bytes)
            return {member.filename.removesuffix(".npy"): _read_entry(archive, member) for member in members}
    except UsageError:
        # The storage's refusal, which is a ValueError too.
        raise
    except (*DAMAGE, ValueError, TypeError, IndexError, SyntaxError, RecursionError, tokenize.TokenError):
        raise Rejected(Reason.CORRUPT, "the file is cut off or is no .npz") from None


def _read_entry(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> dict[str, Any]:
    name = member.filename.removesuffix(".npy")
    if fault := unsupported(member):
        raise Rejected(Reason.UNSUPPORTED, f"the field '{name}' {fault}")
    if member.header_offset < 0:
        raise zipfile.BadZipFile
    with archive.open(member) as stream:
        head = io.BytesIO(stream.read(_HEADER_BYTES))
    read_header = npy.read_array_header_1_0 if npy.read_magic(head) == (1, 0) else npy.read_array_header_2_0
    # NumPy warns about files from Python 2, and reads them all the same.
    with _ONE_FILTER_AT_A_TIME, warnings.catch_warnings(action="ignore"):
        shape, _, dtype = read_header(head)
    if dtype.hasobject:
        raise Rejected(
            Reason.UNSUPPORTED, f"the field '{name}' needs pickle: save it as numbers or one string"
        )
    if min(shape, default=0) < 0 or math.prod(shape) * dtype.itemsize > member.file_size - head.tell():
        raise Rejected(Reason.TRUNCATED, f"the field '{name}' is cut off")
    return _describe_array(name, shape, dtype)


def _describe_array(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> dict[str, Any]:
    if not shape and dtype.kind in "US":
        return {"dtype": "str"}
    if not shape and dtype.name in ("int64", "float32"):
        return {"dtype": dtype.name}
    if dtype.kind in "biufc":
        return {"shape": shape, "dtype": dtype.name}
    raise Rejected(Reason.UNSUPPORTED, f"the field '{name}' holds {dtype}: save it as numbers or one string")
