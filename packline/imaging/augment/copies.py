"""Make an item's augmented copies, in a worker."""

import dataclasses
import json
from collections.abc import Callable

import numpy as np
import xxhash
from PIL import Image

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.pixel_settings import PixelSettings
from packline.core.recipe.model import AugmentSettings
from packline.core.schema import Fields, Schema
from packline.imaging import masks, render
from packline.imaging.annotations import joined, placed
from packline.imaging.augment.pipeline import Pipeline
from packline.imaging.encode import check_fits, encode
from packline.imaging.signatures import identify
from packline.imaging.stored import decode_stored


class Copier:
    def __init__(self, augment: AugmentSettings, schema: Schema, settings: PixelSettings) -> None:
        self._augment, self._schema, self._settings = augment, schema, settings
        self._pipeline = Pipeline(list(augment.transforms), schema)
        import cv2

        cv2.setNumThreads(0)  # each worker has one core

    def decode(
        self, data: bytes, item_id: str, fields: Fields
    ) -> tuple[render.Rendered, Callable[[int], tuple[list[bytes], Fields]]]:
        """Decode once. The function gives a copy's values and fields, by its number."""
        settings = self._settings
        rendered = render.render(data, dataclasses.replace(settings, codec="raw"))
        codec = render.codec_for(identify(data), settings)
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
        image = decode_stored(raw, alpha=not raw.startswith(b"P6"))
        self._pipeline.seed(seed)
        try:
            record = self._pipeline(masks.as_arrays({**fields, "image": image}, self._schema))
        except Exception as error:  # albumentations and OpenCV raise many kinds
            raise Rejected(
                Reason.UNSUPPORTED, f"augment failed on it: {' '.join(str(error).split())[:200]}"
            ) from None
        image = record.pop("image")
        if not (image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] in (3, 4)):
            raise UsageError(
                f"augment gives {image.dtype} pixels of shape {image.shape}, and a store holds 8-bit colour: "
                "move transforms such as Normalize to packline.open(transform=...)."
            )
        if (name := self._schema.masks) and isinstance(record.get(name), np.ndarray):
            record[name] = list(map(masks.to_runs, record[name]))
        check_fits((image.shape[1], image.shape[0]), codec)
        return encode(
            Image.fromarray(image), codec, self._settings.quality, exact=self._settings.exact
        ), record
