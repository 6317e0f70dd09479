"""Make the records of an item whose pixels pass through steps or augmentation, in a worker."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xxhash
from PIL import Image

from packline.annotations.objects import add_mask_array, list_polygons, make_masks
from packline.annotations.rle import encode_rle
from packline.core.bundles import join_bundle, split_bundle
from packline.core.errors import Reason, Rejected, UsageError
from packline.core.pixel_settings import PartSettings, PixelSettings
from packline.core.recipe.model import AugmentSettings
from packline.core.schema import ClassList, Fields, FieldType, Schema
from packline.core.steps import StepCode
from packline.imaging import render
from packline.imaging.annotations import merge_sizes, transform_annotations
from packline.imaging.augment.steps import Steps
from packline.imaging.encode import check_fits, encode
from packline.imaging.label_maps import LabelMap, decode_label_map
from packline.imaging.parts import render_item
from packline.imaging.signatures import identify
from packline.imaging.stored import decode_stored


class Augmenter:
    def __init__(
        self,
        augment: AugmentSettings | None,
        code: Sequence[StepCode],
        classes: ClassList,
        schema: Schema,
        settings: PixelSettings,
        parts: PartSettings,
    ) -> None:
        self._augment, self._schema, self._settings, self._parts = augment, schema, settings, parts
        self._steps = Steps(code, classes, schema) if code else None
        if augment:
            import cv2

            from packline.imaging.augment.pipeline import Pipeline

            self._pipeline = Pipeline(list(augment.transforms), schema, parts.ignore_label)
            cv2.setNumThreads(0)  # each worker has one core

    def decode(self, data: bytes) -> render.Rendered:
        return render_item(data, dataclasses.replace(self._settings, codec="raw"), self._parts)

    def copies(
        self, data: bytes, rendered: render.Rendered, item_id: str, fields: Fields
    ) -> Callable[[int], tuple[list[bytes], Fields]]:
        """Run the steps. The function that is returned gives a copy's values and fields, by its number."""
        settings = self._settings
        codec = render.codec_for(identify(split_bundle(data)[0]), settings)
        each = transform_annotations(
            fields, self._schema, (rendered.width, rendered.height), rendered.orientation, settings
        )
        records = [self._decode_record(value, own) for value, own in zip(rendered.values, each, strict=True)]
        if self._steps:
            seed = xxhash.xxh3_64_intdigest(item_id.encode())
            records = [
                (self._run_steps(self._steps, record, json.loads(item_id), seed), maps)
                for record, maps in records
            ]

        def make_copy(copy: int) -> tuple[list[bytes], Fields]:
            made = [
                self._encode_record(self._augment_record(record, item_id, copy), maps, codec)
                for record, maps in records
            ]
            values = [value for value, _ in made]
            moved = merge_sizes([own for _, own in made], self._schema, settings)
            if self._augment:
                return values, moved | {"copy": copy}
            if settings.codec == "keep" and self._is_untouched(records, rendered):
                values = list(render_item(data, settings, self._parts).values)
            return values, moved

        return make_copy

    def _run_steps(self, steps: Steps, record: Fields, item_id: Any, seed: int) -> Fields:
        """Steps see masks as an array. A mask is stored only if it cannot be made from an outline."""
        schema, made = self._schema, steps(add_mask_array(record, self._schema), item_id, seed)
        if not (schema.masks and isinstance(made.get(schema.masks), np.ndarray)):
            return made
        masks, size = made.pop(schema.masks), made["image"].shape[1::-1]
        stored = [
            None if list_polygons(made, schema, at) and np.array_equal(mask, drawn) else encode_rle(mask)
            for at, (mask, drawn) in enumerate(zip(masks, make_masks(made, schema, size), strict=True))
        ]
        return made | {schema.masks: stored} if any(stored) or schema.masks in record else made

    def _is_untouched(self, records: Sequence[tuple[Fields, Any]], rendered: render.Rendered) -> bool:
        return all(
            np.array_equal(record[name], pixels)
            for (record, _), value in zip(records, rendered.values, strict=True)
            for name, pixels in self._decode_record(value, {})[0].items()
        )

    def _decode_record(self, raw: bytes, fields: Fields) -> tuple[Fields, dict[str, LabelMap]]:
        image, parts = split_bundle(raw)
        maps = {
            name: decode_label_map(data, self._settings.max_pixels)
            for name, data in parts.items()
            if self._parts.types[name] == FieldType.LABEL_MAP
        }
        pictures = {
            name: maps[name].values if name in maps else decode_stored(data, alpha=not data.startswith(b"P6"))
            for name, data in {"image": image, **parts}.items()
        }
        return fields | pictures, maps

    def _augment_record(self, record: Fields, item_id: str, copy: int) -> Fields:
        if not self._augment:
            return dict(record)
        self._pipeline.seed(
            xxhash.xxh3_64_intdigest(json.dumps([self._augment.seed, item_id, copy]).encode()),
            independent=self._augment.independent,
        )
        try:
            # A transform may write into what it is given.
            return self._pipeline(
                {name: one.copy() if isinstance(one, np.ndarray) else one for name, one in record.items()}
            )
        except UsageError:
            raise
        except Exception as error:  # albumentations and OpenCV raise many kinds
            raise Rejected(
                Reason.UNSUPPORTED, f"augment failed on it: {' '.join(str(error).split())[:200]}"
            ) from None

    def _encode_record(self, record: Fields, maps: dict[str, LabelMap], codec: str) -> tuple[bytes, Fields]:
        values = {
            name: LabelMap(record.pop(name), maps[name].palette).encode()
            if name in maps
            else self._encode_photo(record.pop(name), codec)
            for name in ("image", *self._parts.types)
            if name in record
        }
        return join_bundle(values.pop("image"), values), record

    def _encode_photo(self, image: Any, codec: str) -> bytes:
        if not (image.dtype == np.uint8 and image.ndim == 3 and image.shape[2] in (3, 4)):
            raise UsageError(
                f"augment gives {image.dtype} pixels of shape {image.shape}, and a store holds 8-bit colour: "
                "move transforms such as Normalize to packline.open(transform=...)."
            )
        check_fits((image.shape[1], image.shape[0]), codec)
        return encode(Image.fromarray(image), codec, self._settings.quality, exact=self._settings.exact)
