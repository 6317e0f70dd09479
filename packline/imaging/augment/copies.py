"""Make an item's augmented copies, in a worker."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any

import numpy as np
import xxhash
from PIL import Image

from packline.core.bundles import bundled, unbundled
from packline.core.errors import Reason, Rejected, UsageError
from packline.core.pixel_settings import PartSettings, PixelSettings
from packline.core.recipe.model import AugmentSettings
from packline.core.schema import Fields, FieldType, Schema
from packline.imaging import masks, render
from packline.imaging.annotations import joined, placed
from packline.imaging.augment.pipeline import Pipeline
from packline.imaging.encode import check_fits, encode
from packline.imaging.label_maps import LabelMap, decode_label_map
from packline.imaging.parts import render_item
from packline.imaging.signatures import identify
from packline.imaging.stored import decode_stored


class Copier:
    def __init__(
        self, augment: AugmentSettings, schema: Schema, settings: PixelSettings, parts: PartSettings
    ) -> None:
        self._parts = parts
        self._augment, self._schema, self._settings = augment, schema, settings
        self._pipeline = Pipeline(list(augment.transforms), schema, parts.ignore_label)
        import cv2

        cv2.setNumThreads(0)  # each worker has one core

    def decode(
        self, data: bytes, item_id: str, fields: Fields
    ) -> tuple[render.Rendered, Callable[[int], tuple[list[bytes], Fields]]]:
        """Decode once. The function gives a copy's values and fields, by its number."""
        settings = self._settings
        rendered = render_item(data, dataclasses.replace(settings, codec="raw"), self._parts)
        codec = render.codec_for(identify(unbundled(data)[0]), settings)
        each = placed(fields, self._schema, (rendered.width, rendered.height), rendered.orientation, settings)

        def make_copy(copy: int) -> tuple[list[bytes], Fields]:
            seed = xxhash.xxh3_64_intdigest(json.dumps([self._augment.seed, item_id, copy]).encode())
            made = [
                self._changed(value, own, seed, codec)
                for value, own in zip(rendered.values, each, strict=True)
            ]
            moved = joined([own for _, own in made], self._schema, settings)
            return [value for value, _ in made], moved | {"copy": copy}

        return rendered, make_copy

    def _changed(self, raw: bytes, fields: Fields, seed: int, codec: str) -> tuple[bytes, Fields]:
        image, parts = unbundled(raw)
        maps = {
            name: decode_label_map(data, self._settings.max_pixels)
            for name, data in parts.items()
            if self._parts.types[name] == FieldType.LABEL_MAP
        }
        pictures = {
            name: maps[name].values if name in maps else decode_stored(data, alpha=not data.startswith(b"P6"))
            for name, data in {"image": image, **parts}.items()
        }
        self._pipeline.seed(seed)
        try:
            record = self._pipeline(masks.as_arrays(fields | pictures, self._schema))
        except Exception as error:  # albumentations and OpenCV raise many kinds
            raise Rejected(
                Reason.UNSUPPORTED, f"augment failed on it: {' '.join(str(error).split())[:200]}"
            ) from None
        if (name := self._schema.masks) and isinstance(record.get(name), np.ndarray):
            record[name] = list(map(masks.to_runs, record[name]))
        values = {
            name: LabelMap(record.pop(name), maps[name].palette).encoded()
            if name in maps
            else self._encoded(record.pop(name), codec)
            for name in pictures
        }
        return bundled(values.pop("image"), values), record

    def _encoded(self, image: Any, codec: str) -> bytes:
        if not (image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] in (3, 4)):
            raise UsageError(
                f"augment gives {image.dtype} pixels of shape {image.shape}, and a store holds 8-bit colour: "
                "move transforms such as Normalize to packline.open(transform=...)."
            )
        check_fits((image.shape[1], image.shape[0]), codec)
        return encode(Image.fromarray(image), codec, self._settings.quality, exact=self._settings.exact)
