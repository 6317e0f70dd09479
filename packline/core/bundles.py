"""Join an image and its parts, such as a mask, into one byte string, so that they are read and hashed together."""

import io
import struct
from collections.abc import Mapping

_LENGTHS = struct.Struct("<HQ")
_START = b"\0packline parts\0"


def pack_members(members: Mapping[str, bytes]) -> bytes:
    named = ((name.encode("utf-8", "surrogateescape"), data) for name, data in members.items())
    return b"".join(
        part for name, data in named for part in (_LENGTHS.pack(len(name), len(data)), name, data)
    )


def unpack_members(value: bytes) -> dict[str, bytes]:
    members, stream = {}, io.BytesIO(value)
    while len(head := stream.read(_LENGTHS.size)) == _LENGTHS.size:
        name, data = (stream.read(min(length, len(value))) for length in _LENGTHS.unpack(head))
        members[name.decode("utf-8", "surrogateescape")] = data
    return members


def join_bundle(image: bytes, parts: Mapping[str, bytes]) -> bytes:
    """Join an image and its parts. An image with no parts is returned as it is."""
    return _START + pack_members({"image": image, **parts}) if parts else image


def split_bundle(data: bytes) -> tuple[bytes, dict[str, bytes]]:
    if not data.startswith(_START):
        return data, {}
    parts = unpack_members(data[len(_START) :])
    return parts.pop("image", b""), parts
