"""The checksum of a stored value, the hash of a record's pictures, and the content hash of a source's file."""

from collections.abc import Iterable

import xxhash

from packline.core.tiles import split_tile_id

CHECKSUM_BYTES = 8


def checksum(value: bytes) -> bytes:
    return xxhash.xxh3_64_digest(value)


def content_hash(source_bytes: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(source_bytes)


def hash_images(images: Iterable[bytes]) -> str:
    """Of a record's encoded pictures at all its sizes, which are the same bytes in every format."""
    return xxhash.xxh3_64_hexdigest(b"".join(map(checksum, images)))


def hash_tile(file_hash: str, tile_id: str) -> str:
    """A tile's content hash differs from those of the picture's other tiles, which are no copies of it."""
    return content_hash(f"{file_hash}@{split_tile_id(tile_id)[1]}".encode())
