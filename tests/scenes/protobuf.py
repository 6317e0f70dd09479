"""Write and read TFRecord files of `tf.train.Example`, without TensorFlow or packline."""

import struct

import google_crc32c


def _varint(number):
    out = bytearray()
    while number > 127:
        out.append(number & 127 | 128)
        number >>= 7
    return bytes([*out, number])


def _field(number, payload):
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _feature(kind, values):
    if kind is bytes:
        return _field(1, b"".join(_field(1, value) for value in values))
    if kind is float:
        return _field(2, _field(1, struct.pack(f"<{len(values)}f", *values)))
    return _field(3, _field(1, b"".join(map(_varint, values))))


def _with_checksum(data):
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def encode_example(features):
    """One framed record. `features` maps each name to its type and its list of values."""
    entries = (_field(1, name.encode()) + _field(2, _feature(*typed)) for name, typed in features.items())
    example = _field(1, b"".join(_field(1, entry) for entry in entries))
    return _with_checksum(struct.pack("<Q", len(example))) + _with_checksum(example)


def _read_varint(data, at):
    number = shift = 0
    while True:
        number |= (data[at] & 127) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 128:
            return number, at


def _fields(data):
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        length, at = _read_varint(data, at)
        yield tag >> 3, data[at : at + length]
        at += length


def _values(feature):
    for kind, payload in _fields(feature):
        for _, data in _fields(payload):
            if kind == 1:
                yield data
            elif kind == 2:
                yield from struct.unpack(f"<{len(data) // 4}f", data)
            else:
                at = 0
                while at < len(data):
                    number, at = _read_varint(data, at)
                    yield number


def decode_examples(data):
    """Each record of a file, as a list of values for each name."""
    at = 0
    while at < len(data):
        (length,) = struct.unpack_from("<Q", data, at)
        ((_, features),) = _fields(data[at + 12 : at + 12 + length])
        entries = (dict(_fields(entry)) for _, entry in _fields(features))
        yield {entry[1].decode(): list(_values(entry.get(2, b""))) for entry in entries}
        at += length + 16
