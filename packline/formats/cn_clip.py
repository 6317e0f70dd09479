"""Chinese-CLIP's pair of LMDBs: base64 images by id, and pickled image-text pairs."""

import base64
import binascii
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from packline.core.errors import DataError, UsageError
from packline.core.items import Id, Record, Text
from packline.formats.base import Contents, Format, FormatCapabilities, FormatReader, FormatWriter, Options
from packline.formats.containers.base import ContainerWriter, Entry
from packline.formats.containers.group import GroupContainer, GroupWriter
from packline.formats.containers.lmdb import LMDB_FILES, is_lmdb, open_lmdb

_IMAGE_COUNT, _PAIR_COUNT = "imgs/num_images", "pairs/num_samples"
_LONGEST_KEY = 511


class CnClipReader(FormatReader):
    count_key = _IMAGE_COUNT
    container: GroupContainer

    def open_container(self) -> GroupContainer:
        if self.options.get("images_only"):
            return GroupContainer(self.path, {"imgs": self.path}, [])
        files = [self.options["texts"]] if "texts" in self.options else []
        return GroupContainer(self.path, {part: self.path / part for part in ("imgs", "pairs")}, files)

    def image(self, value: bytes) -> bytes:
        try:
            return base64.urlsafe_b64decode(value + b"==")
        except binascii.Error:
            raise DataError(f"An image in {self.path} is not base64.") from None

    def key_text(self, key: str) -> str:
        return key.removeprefix("imgs/")

    def describe_damage(self, bad_keys: Iterable[str]) -> list[str]:
        return self.container.faults()

    @cached_property
    def _image_keys(self) -> list[str]:
        return [key for key in self.container.keys_of("imgs") if key != self.count_key]

    def count(self) -> int:
        return len(self._image_keys)

    def keys_at(self, position: int) -> list[str]:
        return [self._image_keys[position]]

    def _pair_keys(self) -> list[str]:
        declared = self.container.get(_PAIR_COUNT) or b""
        if declared.isdigit() and len(declared) < 10:
            return [f"pairs/{number}" for number in range(int(declared))]
        return [key for key in self.container.keys_of("pairs") if key != _PAIR_COUNT]

    def _pair(self, key: str) -> tuple[Id, Id, str]:
        from packline.formats import pickles

        match pickles.loads(self.fetch(key)):
            case (int() | str() as image_id, int() | str() as text_id, text):
                return image_id, text_id, str(text)
        raise DataError(f"{key} in {self.path} is not (image id, text id, text).")

    @cached_property
    def _pairs(self) -> list[tuple[Id, Id, str]]:
        return [self._pair(key) for key in self._pair_keys()]

    @cached_property
    def _texts_by_image(self) -> dict[str, list[tuple[Id, str]]]:
        found = defaultdict(list)
        for image_id, text_id, text in self._pairs:
            found[str(image_id)].append((text_id, text))
        return found

    def details(self, position: int) -> dict[str, Any]:
        name = self.key_text(self._image_keys[position])
        texts = self._texts_by_image.get(name, [])
        return {
            "id": int(name) if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", name) else name,
            "captions": [text for _, text in texts],
            "text_ids": [text_id for text_id, _ in texts],
        }

    def metadata_keys(self) -> Iterator[str]:
        yield from super().metadata_keys()
        if self.options.get("images_only"):
            return
        yield _PAIR_COUNT
        # A lost image leaves no gap among the ids, but its pairs still name it.
        named = set()
        for key in self._pair_keys():
            yield key
            try:
                named.add(f"imgs/{self._pair(key)[0]}")
            except DataError:
                continue
        yield from sorted(key for key in named if key not in self.container)

    def check_metadata(self, key: str) -> None:
        if key.startswith("pairs/") and key != _PAIR_COUNT:
            self._pair(key)
        super().check_metadata(key)

    def texts(self) -> Iterator[Text]:
        images = defaultdict(list)
        for image_id, text_id, text in self._pairs:
            images[text_id, text].append(image_id)
        return (Text(None, text_id, text, tuple(ids)) for (text_id, text), ids in images.items())


class CnClipWriter(FormatWriter):
    capabilities = FormatCapabilities(
        keyed_by_id=True, codec="keep", only_fields=frozenset({"captions", "text_ids"})
    )
    data_files = ""

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        if not contents.source_has_captions():
            raise UsageError("cn-clip pairs images with texts, and the source has no captions: add some.")
        all_numbers = True
        for name in map(str, contents.ids()):
            if name in ("", "num_images") or len(name.encode("utf-8", "surrogateescape")) > _LONGEST_KEY:
                raise UsageError(f"cn-clip cannot use the id '{name[:80]}' as a key: rename that image.")
            if all_numbers and not name.removeprefix("-").isdecimal():
                all_numbers = False
                contents.warn(
                    f"Chinese-CLIP's evaluation calls int() on image ids, and '{name}' is no number."
                )
        return {"texts": f"{contents.split}_texts.jsonl"}

    def open_container(self) -> ContainerWriter:
        return GroupWriter(self.path, ["imgs", "pairs"])

    def entries(self, position: int, record: Record) -> list[Entry]:
        return [(f"imgs/{record.id}", base64.b64encode(record.images[0]))]

    def closing_entries(self, count: int, texts: Iterator[Text]) -> Iterator[Entry]:
        from packline.formats import pickles

        yield _IMAGE_COUNT, str(count).encode()
        lines, pairs = bytearray(), 0
        for text in texts:
            line = {"text_id": text.id, "text": text.text, "image_ids": text.image_ids}
            lines += json.dumps(line, ensure_ascii=False).encode("utf-8", "backslashreplace") + b"\n"
            for image_id in text.image_ids:
                yield f"pairs/{pairs}", pickles.dumps((image_id, text.id, text.text))
                pairs += 1
        yield _PAIR_COUNT, str(pairs).encode()
        yield self.options["texts"], bytes(lines)

    def list_container_files(self) -> list[str]:
        return [f"{folder}/{file}" for folder in ("imgs", "pairs") for file in LMDB_FILES]


def _detect(path: Path) -> list[Options]:
    if is_lmdb(path / "imgs"):
        return [{}]
    if path.is_dir() and is_lmdb(path) and "num_images" in open_lmdb(path):
        return [{"images_only": True}]
    return []


CN_CLIP = Format(CnClipReader, CnClipWriter, _detect)
