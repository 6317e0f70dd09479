"""VirTex's single-file LMDB of pickled `(image id, pixels, captions)`."""

import itertools
from functools import cached_property
from pathlib import Path
from typing import Any

from packline.core.errors import DataError
from packline.core.items import Record
from packline.formats.base import Contents, Format, FormatCapabilities, FormatReader, FormatWriter, Options
from packline.formats.containers.base import Container, ContainerWriter, Entry
from packline.formats.containers.lmdb import LmdbWriter, is_lmdb, open_lmdb


def _is_number(key: str) -> bool:
    return key.isascii() and key.isdecimal() and len(key) < 10


class VirtexReader(FormatReader):
    def open_container(self) -> Container:
        return open_lmdb(self.path)

    def image(self, value: bytes) -> bytes:
        from packline.imaging.stored import to_raw

        return to_raw(self._parts(value)[1])

    def _parts(self, value: bytes) -> tuple[Any, Any, list[Any]]:
        from packline.formats import pickles

        match pickles.loads(value):
            case (image_id, pixels, [*captions]) if getattr(
                pixels, "dtype", None
            ) == "uint8" and pixels.shape[2:] == (3,):
                return image_id.item() if hasattr(image_id, "item") else image_id, pixels, captions
        raise DataError(f"A record in {self.path} is not (image id, RGB pixels, captions).")

    def count(self) -> int:
        return self._count

    @cached_property
    def _count(self) -> int:
        return 1 + max((int(key) for key in self.container if _is_number(key)), default=-1)

    def keys_at(self, position: int) -> list[str]:
        return [str(position)]

    def details(self, position: int) -> dict[str, Any]:
        image_id, _, captions = self._parts(self.fetch(str(position)))
        return {"id": image_id, "captions": captions}


class VirtexWriter(FormatWriter):
    capabilities = FormatCapabilities(
        mode="short_edge",
        codec="raw",
        fixed_codec=True,
        fixed_resize=True,
        holds_alpha=False,
        only_fields=frozenset({"captions"}),
    )

    @classmethod
    def store_name(cls, split: str) -> str:
        return f"serialized_{'val' if split == 'valid' else split}.lmdb"

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        own_ids = all(isinstance(image_id, int) for image_id in contents.ids())
        if not own_ids:
            contents.warn("virtex holds whole-number ids only, so each record's number stands in for its id.")
        if not contents.source_has_captions():
            contents.warn("The source has no captions, which VirTex needs to train.")
        return {"own_ids": own_ids}

    def open_container(self) -> ContainerWriter:
        return LmdbWriter(self.path, single_file=True)

    def entries(self, position: int, record: Record) -> list[Entry]:
        from packline.formats import pickles
        from packline.imaging.stored import decode_stored

        image_id = record.id if self.options["own_ids"] else position
        pixels = decode_stored(record.images[0])
        return [(str(position), pickles.dumps((image_id, pixels, record.fields.get("captions", []))))]


def _detect(path: Path) -> list[Options]:
    if not is_lmdb(path):
        return []
    store = open_lmdb(path)
    numbered = all(map(_is_number, itertools.islice(store, 16)))
    return [{}] if numbered and "num_samples" not in store else []


VIRTEX = Format(VirtexReader, VirtexWriter, _detect)
