"""WebDataset's tar shards: for each record an image, its fields as JSON, and any caption and label."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from packline.core.bundles import join_bundle, pack_members, split_bundle, unpack_members
from packline.core.errors import DataError
from packline.core.items import Record, SkippedFile
from packline.core.schema import USUAL_PARTS
from packline.formats.base import Contents, Format, FormatCapabilities, Options
from packline.formats.containers.base import Entry
from packline.formats.containers.foreign_tars import ForeignTars, is_image_extension
from packline.formats.containers.shards import ShardContainer, split_key
from packline.formats.containers.tar_samples import TarCodec
from packline.formats.shard_names import TAR
from packline.formats.sharded import ShardReader, ShardWriter, detect_shards
from packline.imaging.signatures import FORMAT_OF_SUFFIX, detect_image_format, suffix_for
from packline.storage.trees.base import holds_junk

_CODEC = TarCodec()
_FIELD_MEMBERS = ("txt", "json", "cls")


def _main_image(names: Iterable[str]) -> str:
    return min(names, key=lambda name: ("." in name, name not in ("jpg", "jpeg")), default="")


class WebDatasetReader(ShardReader):
    def open_container(self) -> ShardContainer:
        if "files" in self.options:
            return ForeignTars(self.folder, self.options["files"])
        # In a store of packline's every shard counts, because training code globs them.
        return ShardContainer(self.path, _CODEC, lambda file: file.endswith(".tar"), [])

    @cached_property
    def _samples(self) -> ForeignTars:
        own = self.container
        return own if isinstance(own, ForeignTars) else ForeignTars(self.path, own.shards())

    @cached_property
    def parts(self) -> Mapping[str, str]:
        if "files" not in self.options:
            return super().parts
        first = next((key for key in self.container if key in self.container), None)
        names = self._samples.sample(first, with_data=False)[1] if first else {}
        stems = {name.rpartition(".")[0] for name in names if is_image_extension(name)}
        return {name: kind for name, kind in USUAL_PARTS.items() if {"", name} <= stems}

    def image(self, value: bytes) -> bytes:
        members = unpack_members(value)
        images = [
            name for name, data in members.items() if name not in _FIELD_MEMBERS and detect_image_format(data)
        ]
        if not images:
            raise DataError(f"A sample in {self.path} has no image, only {', '.join(members)}.")
        parts = {
            stem: data for name, data in members.items() if (stem := name.rpartition(".")[0]) in self.parts
        }
        return join_bundle(members[_main_image(images)], parts)

    def details(self, position: int) -> dict[str, Any]:
        key, members = self._samples.sample(self.keys_at(position)[0])
        fields: dict[str, Any] = {"id": key}
        if "txt" in members:
            fields["captions"] = [members["txt"].decode("utf-8", "surrogateescape").strip()]
        if "cls" in members:
            fields["label"] = members["cls"].decode("utf-8", "surrogateescape").strip()
            with suppress(ValueError):
                fields["label"] = int(fields["label"])
        try:
            given = json.loads(members.get("json", b"{}"))
        except (ValueError, RecursionError):
            raise DataError(f"{key}.json in {self.path} is not JSON.") from None
        fields |= given if isinstance(given, dict) else {"json": given}
        if "image" in fields:
            fields["source_image"] = fields.pop("image")
        return fields

    def list_skipped(self) -> Iterator[SkippedFile]:
        advice = "a sample gives one image, a mask, an lq, and its txt, cls and json"
        for key in filter(self.container.__contains__, self.container):
            name, members = self._samples.sample(key, with_data=False)
            others = [
                one
                for one in members
                if one not in _FIELD_MEMBERS and one.rpartition(".")[0] not in self.parts
            ]
            image = _main_image(filter(is_image_extension, others)) or _main_image(others)
            for extension in (one for one in others if one != image):
                yield SkippedFile(
                    f"{name}.{extension} in {split_key(key)[0]}", "Members of samples are not read", advice
                )
        for shard, name in self._samples.unused_members():
            if not holds_junk(name.removeprefix("./")):
                yield SkippedFile(
                    f"{name} in {shard}", "Links, and members with no extension, are not read", advice
                )


class WebDatasetWriter(ShardWriter):
    capabilities = FormatCapabilities(
        keeps_unsized=True, holds_parts=True, shuffles_train=True, output_keys=frozenset({"shard_records"})
    )
    data_files = r".*\.tar"
    shard_format = _CODEC

    @classmethod
    def choose_options(cls, contents: Contents) -> Options:
        if causes := list(_unequal_members(contents)):
            contents.warn(
                f"The samples of {contents.split} differ in their members, which Hugging Face and `to_tuple` refuse: "
                f"{'; '.join(causes)}."
            )
        return {"name": contents.split, "shard_records": contents.recipe.output.shard_records}

    def entries(self, position: int, record: Record) -> list[Entry]:
        image, parts = split_bundle(record.images[0])
        pictures = {"": image} | {f"{name}.": data for name, data in parts.items()}
        texts = {
            "json": json.dumps({"id": record.id, **record.fields}, ensure_ascii=False),
            **_texts(record.fields),
        }
        members = {stem + suffix_for(data)[1:]: data for stem, data in pictures.items()}
        members |= {name: text.encode("utf-8", "backslashreplace") for name, text in texts.items()}
        return [(str(position), pack_members(members))]


def _texts(fields: Mapping[str, Any]) -> dict[str, str]:
    texts = {}
    if isinstance(captions := fields.get("captions"), list) and captions:
        texts["txt"] = str(captions[0])
    if type(label := fields.get("label")) is int:
        texts["cls"] = str(label)
    return texts


def _unequal_members(contents: Contents) -> Iterator[str]:
    if not contents.has_all_parts():
        yield f"only some have {' and '.join(contents.schema.parts)}, so use lmdb or tfrecord"
    if contents.recipe.output.codec in ("keep", "copy"):
        kinds = {FORMAT_OF_SUFFIX[one] for one in contents.source_suffixes() if one in FORMAT_OF_SUFFIX}
        if contents.recipe.output.codec == "keep":  # which makes a PNG of any other kind
            kinds = {kind if kind in ("JPEG", "WEBP") else "PNG" for kind in kinds}
        if len(kinds) > 1:
            yield "the images are of several formats, so choose one with --codec"
    has_texts = contents.schema.types.keys() & {"captions", "label"}
    present = {frozenset(_texts(fields)) for fields in (contents.fields() if has_texts else ())}
    for member, what in (("txt", "caption"), ("cls", "label")):
        if len({member in own for own in present}) > 1:
            yield f"only some have a {what}, so give one to each"


WEBDATASET = Format(WebDatasetReader, WebDatasetWriter, partial(detect_shards, kind=TAR, shard_format=_CODEC))
