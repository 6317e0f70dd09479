"""Records and members are read by their offsets, so a compressed shard or tar is unpacked once."""

import bz2
import lzma
import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import xxhash

from packline.core.errors import UsageError
from packline.storage.disk import sync
from packline.storage.remote_path import RemotePath
from packline.storage.temp_files import make_once
from packline.storage.urls import cache_folder

_BLOCK = 1 << 20
# Images hardly shrink, and arrays of zeros at most about a thousand times.
_MOST_RATIO, _ALWAYS_ALLOWED = 200, 1 << 30
_ZSTD = b"\x28\xb5\x2f\xfd"


def _decompressor(head: bytes) -> Any:
    if head.startswith(b"BZh") and head[4:10] == b"1AY&SY":
        return bz2.BZ2Decompressor()
    if head.startswith(b"\xfd7zXZ\0"):
        return lzma.LZMADecompressor()
    is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and not int.from_bytes(head[:2]) % 31
    return zlib.decompressobj(32 + zlib.MAX_WBITS) if is_zlib or head.startswith(b"\x1f\x8b\x08") else None


def decompress_blocks(file: IO[bytes]) -> Iterator[bytes]:
    """A compressed file's content, up to any damage. That ends it with one stray byte, which readers notice."""
    data, stream = file.read(_BLOCK), None
    try:
        while stream := stream or _decompressor(data):
            yield (block := stream.decompress(data, _BLOCK))
            if stream.eof:  # files that were joined end to end go on
                data, stream = stream.unused_data + file.read(_BLOCK), None
            elif len(block) == _BLOCK:
                data = getattr(stream, "unconsumed_tail", b"")
            elif not (data := file.read(_BLOCK)):
                raise EOFError
    except (zlib.error, lzma.LZMAError, EOFError):
        yield b"!"
    except OSError as error:
        if error.errno:
            raise
        yield b"!"  # bz2's word for damage


def read_decompressed_head(path: Path) -> bytes:
    """How a file begins once it is unpacked. Empty if it is not compressed."""
    with path.open("rb") as file:
        return next(filter(None, decompress_blocks(file)), b"")


def is_compressed(path: Path | str, head: bytes) -> bool:
    if head.startswith(_ZSTD):
        raise UsageError(f"{path} is compressed with Zstandard, which packline does not read: unpack it.")
    return _decompressor(head) is not None


def unpack(path: Path | RemotePath, target: Path) -> None:
    """Decompress a file, or copy it if it is not compressed."""
    with path.open("rb") as file, target.open("wb") as plain:
        limit = max(_ALWAYS_ALLOWED, _MOST_RATIO * file.seek(0, os.SEEK_END))
        file.seek(0)
        is_packed = _decompressor(file.read(_BLOCK))
        file.seek(0)
        for block in decompress_blocks(file) if is_packed else iter(lambda: file.read(_BLOCK), b""):
            if plain.write(block) and plain.tell() > limit:
                raise UsageError(
                    f"{path} unpacks to over {limit:,} bytes: unpack it yourself if that is right."
                )


def unpacked_copy(path: Path) -> Path:
    """Unpack a file into the cache folder, where the copy stays until the file changes."""
    status = path.stat()
    folder = cache_folder() / "unpacked" / xxhash.xxh3_64_hexdigest(bytes(path.resolve()))

    def replace_stale(draft: Path) -> None:
        for stale in folder.glob("*.plain"):
            stale.unlink(missing_ok=True)
        unpack(path, draft)
        sync(draft)

    return make_once(
        folder / f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}.plain", replace_stale
    )
