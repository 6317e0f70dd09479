"""Records to serialized `tf.train.Example`s and back, by a layout."""

import json
import math
import struct
from collections.abc import Mapping
from typing import Any

import numpy as np

from packline.core.errors import DataError
from packline.formats.tfrecord.layout import Layout, describe
from packline.formats.tfrecord.wire import Feature, read_example, write_example


def encode(record: Mapping[str, Any], layout: Layout) -> bytes:
    """Equal records give equal bytes. A list or dict in a `str` field goes in as JSON text."""
    for name in record:
        if name not in layout:
            raise DataError(f"Field {name!r} is not in the layout, which has {', '.join(layout)}.")
    features = {}
    for name, spec in layout.items():
        if name not in record:
            raise DataError(f"Field {name!r} is missing: every record needs it, as {describe(spec)}.")
        try:
            features[name] = _to_feature(record[name], spec)
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(f"Field {name!r} does not fit {describe(spec)}: {error}.") from None
    return write_example(features)


def decode(serialized: bytes, layout: Layout | None) -> dict[str, Any]:
    """Text comes back as bytes. A feature outside the layout is a scalar if it has one value, else a list."""
    features = read_example(serialized)
    record = {name: values[0] if len(values) == 1 else values for name, (_, values) in features.items()}
    for name, spec in (layout or {}).items():
        record[name] = _from_feature(name, features.get(name, Feature(None, [])), spec)
    return record


def _kind(spec: Mapping[str, Any]) -> str:
    return "str" if "shape" in spec or spec["dtype"] == "bytes" else str(spec["dtype"])


def _to_feature(value: Any, spec: Mapping[str, Any]) -> Feature:
    if "shape" in spec:
        return Feature("str", [_array_bytes(value, tuple(spec["shape"]), np.dtype(spec["dtype"]))])
    kind = _kind(spec)
    return Feature(kind, [_scalar(one, kind) for one in (value if spec.get("repeated") else [value])])


def _array_bytes(value: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    # Python's numbers have no width of their own, so they take the field's if it holds them.
    if type(value) in (int, float) and dtype.kind in "iufc":
        with np.errstate(all="ignore"):
            array = np.asarray(value, dtype)
        if array.item() != value and not math.isnan(value):
            raise ValueError(f"{value} would change")
    else:
        array = np.asarray(value)
    if array.shape != shape or array.dtype.newbyteorder("<") != dtype.newbyteorder("<"):
        raise ValueError(f"it is {array.dtype.name} of shape {array.shape}")
    return array.astype(dtype.newbyteorder("<"), copy=False).tobytes()


def _scalar(value: Any, kind: str) -> bytes | int | float:
    if kind == "str":
        if isinstance(value, list | tuple | dict):
            value = json.dumps(value, ensure_ascii=False, sort_keys=True, default=_plain)
        if isinstance(value, str):
            return value.encode("utf-8", "surrogateescape")
        if isinstance(value, bytes | bytearray | memoryview):
            return bytes(value)
    elif kind == "int64" and isinstance(value, int | np.integer):
        if not -(1 << 63) <= int(value) < 1 << 63:
            raise ValueError("it is out of range")
        return int(value)
    elif kind == "float32" and isinstance(value, int | float | np.integer | np.floating):
        struct.pack("<f", float(value))  # Raises where float32 would turn the value into infinity.
        return float(value)
    raise TypeError(f"it is of type {type(value).__name__}")


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def _from_feature(name: str, feature: Feature, spec: Mapping[str, Any]) -> Any:
    kind, values = feature
    if spec.get("repeated") and kind in (None, _kind(spec)):
        return values
    if kind != _kind(spec) or len(values) != 1:
        found = f"holds {len(values)} of {kind}" if kind else "is missing"
        raise DataError(f"Field {name!r} {found}, but the layout says {describe(spec)}.")
    if "shape" not in spec:
        return values[0]
    try:
        dtype = np.dtype(spec["dtype"])
        return np.frombuffer(values[0], dtype.newbyteorder("<")).reshape(spec["shape"]).astype(dtype)
    except ValueError:
        size = len(values[0])
        raise DataError(f"Field {name!r} has {size:,} bytes, but the layout says {describe(spec)}.") from None
