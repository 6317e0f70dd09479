"""The datasets that read Chinese-CLIP's LMDBs."""

import base64
import binascii
import os
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from packline.clip.pixels import Pixels, decode, preprocess
from packline.clip.tokens import TextEncoder, Tokenizer, Tokens
from packline.core.arguments import require_at_least
from packline.core.errors import DataError, UsageError
from packline.formats import pickles
from packline.formats.containers.lmdb import LmdbContainer, data_file, open_lmdb

_NUMERIC = re.compile(r"-?[0-9]{1,100}")


class Images:
    """`(image id, float32 3xRxR)` in key order. A numeric id is an `int`."""

    def __init__(self, lmdb_folder: str | os.PathLike[str], resolution: int = 224) -> None:
        self._resolution = require_at_least(1, "resolution", resolution)
        folder = Path(lmdb_folder).expanduser()
        self._images = _Lmdb(folder / "imgs" if (folder / "imgs").is_dir() else folder)
        store = self._images.store()
        if "num_samples" in store:
            raise UsageError(f"{folder} holds pairs: give the imgs folder beside it.")
        # One array, not a list: forked workers would copy every page whose objects they touch.
        self._keys = np.array(
            [key.encode("utf-8", "surrogateescape") for key in store if key != "num_images"]
        )
        declared = self._images.count("num_images")
        # Chinese-CLIP's script counts a repeated id twice, so this need not be damage.
        if declared not in (None, count := len(self._keys)):
            warnings.warn(f"{folder} holds {count} images, but num_images says {declared}.", stacklevel=2)

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, index: int) -> tuple[int | str, Pixels]:
        image_id, image = self._read_image(index)
        return image_id, preprocess(image, self._resolution)

    def _read_image(self, index: int) -> tuple[int | str, Image.Image]:
        key = self._keys[index].decode("utf-8", "surrogateescape")
        return int(key) if _NUMERIC.fullmatch(key) else key, _decode_image(self._images, key)


class Pairs:
    """`(float32 3xRxR, int64 tokens)` for each pair of a split folder, which holds `imgs` and `pairs`."""

    def __init__(
        self,
        split_folder: str | os.PathLike[str],
        tokenizer: Tokenizer,
        resolution: int = 224,
        context_length: int = 24,
    ) -> None:
        self._resolution = require_at_least(1, "resolution", resolution)
        folder = Path(split_folder).expanduser()
        self._images, self._pairs = _Lmdb(folder / "imgs"), _Lmdb(folder / "pairs")
        declared = self._pairs.count("num_samples")
        self._length = len(self._pairs.store()) if declared is None else declared
        self._encoder = TextEncoder(tokenizer, context_length)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> tuple[Pixels, Tokens]:
        if not -self._length <= index < self._length:
            raise IndexError(f"There is no pair {index} among {self._length}.")
        key = str(int(index) % self._length)
        value = self._pairs.get(key)
        try:
            pair = pickles.loads(value)
        except DataError as error:
            raise DataError(f"Pair {key} of {self._pairs.path}: {error}") from None
        match pair:
            case (int() | str() | np.integer() as image_id, _, str() | int() | float() as text):
                return preprocess(
                    _decode_image(self._images, str(image_id)), self._resolution
                ), self._encoder(text)
        raise DataError(f"Pair {key} of {self._pairs.path} is not (image id, text id, text).")


class _Lmdb:
    """An LMDB that pickles without its handle, and refuses to reopen after a repack."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise UsageError(f"There is no LMDB folder {path}.")
        self.path = path.absolute()
        self._identity = self._file_identity()
        self._store: LmdbContainer | None = None
        self.store()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_store": None}

    def store(self) -> LmdbContainer:
        if self._store is None:
            store = open_lmdb(self.path)
            if self._file_identity() != self._identity:
                raise DataError(
                    f"{self.path} was packed again since this dataset was made: create the dataset again."
                )
            self._store = store
        return self._store

    def get(self, key: str) -> bytes:
        value = self.store().get(key)
        if value is None:
            raise DataError(f"{self.path} has no key {key!r}: run `packline verify` on it.")
        return value

    def count(self, key: str) -> int | None:
        value = self.store().get(key)
        if value is not None and not (value.isdigit() and len(value) < 19):
            raise DataError(f"{key} in {self.path} is not a number.")
        return None if value is None else int(value)

    def _file_identity(self) -> tuple[int, int, int] | None:
        try:
            status = data_file(self.path).stat()
        except OSError:
            return None  # Opening it says what is wrong.
        return status.st_ino, status.st_size, status.st_mtime_ns


def _decode_image(images: _Lmdb, key: str) -> Image.Image:
    name = f"Image {key!r} of {images.path}"
    try:
        # This takes both alphabets, and ignores padding that is not needed.
        data = base64.urlsafe_b64decode(images.get(key) + b"==")
    except binascii.Error:
        raise DataError(f"{name} is not base64.") from None
    return decode(data, name)
