"""The bytes of a `tf.train.Example`. Four tiny messages do not justify importing TensorFlow or protobuf.

Example {1: Features {1, repeated: entry {1: name, 2: Feature {1: bytes, 2: floats or 3: ints {1: values}}}}}
"""

import struct
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from packline.core.errors import DataError

_VARINT, _SIZED, _FIXED32 = 0, 2, 5
_KINDS = {1: "str", 2: "float32", 3: "int64"}
_MASK = (1 << 64) - 1


class Feature(NamedTuple):
    kind: str | None  # "str", "float32" or "int64"; None for a feature that was never set
    values: list[Any]


def write_example(features: Mapping[str, Feature]) -> bytes:
    """Names are sorted, so equal records give equal bytes."""
    entries = [
        _sized(1, _sized(1, name.encode()) + _sized(2, _write_feature(features[name])))
        for name in sorted(features)
    ]
    return _sized(1, b"".join(entries))


def read_example(serialized: bytes) -> dict[str, Feature]:
    features = {}
    try:
        for number, _, message in _fields(memoryview(serialized), only=_SIZED):
            if number == 2:
                raise DataError("The record is a tf.train.SequenceExample, which packline does not read.")
            if number != 1:
                raise ValueError(f"unknown field {number}")
            for _, _, entry in _fields(message, only=_SIZED):
                parts = {number: value for number, _, value in _fields(entry, only=_SIZED)}
                features[str(parts.get(1, b""), "utf-8")] = _read_feature(parts.get(2, memoryview(b"")))
    except DataError:
        raise
    except (ValueError, IndexError, struct.error) as error:
        cause = "it is cut off" if isinstance(error, IndexError) else error
        raise DataError(f"The record is not a tf.train.Example ({cause}).") from None
    return features


def _varint(number: int) -> bytes:
    number &= _MASK
    digits = bytearray()
    while number > 0x7F:
        digits.append(number & 0x7F | 0x80)
        number >>= 7
    digits.append(number)
    return bytes(digits)


def _sized(number: int, content: bytes) -> bytes:
    return bytes((number << 3 | _SIZED,)) + _varint(len(content)) + content


def _write_feature(feature: Feature) -> bytes:
    kind, values = feature
    if kind == "str":
        return _sized(1, b"".join([_sized(1, value) for value in values]))
    if kind == "float32":
        return _sized(2, _sized(1, struct.pack(f"<{len(values)}f", *values)) if values else b"")
    return _sized(3, _sized(1, b"".join(map(_varint, values))) if values else b"")


def _read_varint(data: memoryview, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        digit = data[at]
        at += 1
        number |= (digit & 0x7F) << shift
        if digit < 0x80:
            return number & _MASK, at
    raise ValueError("an endless number")


def _fields(data: memoryview, only: int | None = None) -> Iterator[tuple[int, int, memoryview]]:
    """Each field's number, wire type and content."""
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        wire_type = tag & 7
        if wire_type == _SIZED:
            size, at = _read_varint(data, at)
        elif wire_type == _VARINT and only is None:
            size = _read_varint(data, at)[1] - at
        elif wire_type == _FIXED32 and only is None:
            size = 4
        else:
            raise ValueError(f"unexpected wire type {wire_type}")
        if at + size > len(data):
            raise IndexError
        yield tag >> 3, wire_type, data[at : at + size]
        at += size


def _read_feature(data: memoryview) -> Feature:
    feature = Feature(None, [])
    for number, _, message in _fields(data, only=_SIZED):
        if number not in _KINDS:
            raise ValueError(f"unknown kind of feature {number}")
        if feature.kind != _KINDS[number]:
            feature = Feature(_KINDS[number], [])
        # Numbers come packed in one field or one to a field; their bytes read the same either way.
        for _, _, content in _fields(message, only=_SIZED if feature.kind == "str" else None):
            if feature.kind == "str":
                feature.values.append(bytes(content))
            elif feature.kind == "float32":
                feature.values.extend(struct.unpack(f"<{len(content) // 4}f", content))
            else:
                feature.values.extend(_read_ints(content))
    return feature


def _read_ints(data: memoryview) -> Iterator[int]:
    at = 0
    while at < len(data):
        number, at = _read_varint(data, at)
        yield number - (1 << 64) if number >> 63 else number
