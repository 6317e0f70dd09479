"""Read and write a record's fields as JSON. Polygons are most of the text, and Python's own JSON is slow at numbers."""

import json

import msgspec

from packline.core.schema import Fields, Schema

# An object's polygons, still as the JSON that their file has. They are first parsed where they are moved.
Unparsed = msgspec.Raw

_encode = json.JSONEncoder(check_circular=False).encode


def decode_fields(text: str) -> Fields:
    try:
        return msgspec.json.decode(text, type=dict)
    except msgspec.DecodeError:  # NaN and half an emoji, which Python writes and JSON lacks
        return dict(json.loads(text))


def encode_fields(fields: Fields, schema: Schema) -> str:
    """The text is as `json.dumps` gives it."""
    if not any(map(fields.get, schema.polygons)):
        return _encode(fields)
    pieces, plain = list[str](), dict[str, object]()
    for name, value in fields.items():
        if name in schema.polygons:
            numbers = msgspec.json.format(msgspec.json.encode(value), indent=0).decode()
            pieces += [_encode(plain)[1:-1], f"{_encode(name)}: {numbers}"]
            plain = {}
        else:
            plain[name] = value
    return f"{{{', '.join(filter(None, [*pieces, _encode(plain)[1:-1]]))}}}"
