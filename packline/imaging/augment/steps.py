"""Run the user's steps on a record, and check what they give back."""

import copy
import json
import random
import traceback
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from PIL import Image

from packline.core.errors import Excluded, Reason, Rejected
from packline.core.schema import ClassList, Fields, FieldType, Schema
from packline.core.steps import StepCode, load_step


class Steps:
    def __init__(self, code: Sequence[StepCode], classes: ClassList, schema: Schema) -> None:
        self._steps = [(f"{one.module}:{one.function}", load_step(one)) for one in code]
        self._classes, self._schema = classes, schema

    def __call__(self, record: Fields, item_id: Any, seed: int) -> Fields:
        """Raises Excluded or Rejected."""
        pictures = {"image", *self._schema.parts} & record.keys()
        # So that a repair makes the same record.
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for name, step in self._steps:
            try:
                # A step may edit a list in place.
                given = {
                    key: copy.deepcopy(one) if isinstance(one, list) else one for key, one in record.items()
                }
                if (made := step(given | {"id": item_id})) is not None:
                    after = self._check(made, pictures)
                    self._check_geometry(record, after)
                    record = self._match_classes(record, after)
            except (Exception, SystemExit) as error:
                lines = traceback.format_exception(
                    type(error), error, error.__traceback__ and error.__traceback__.tb_next
                )
                raise Rejected(
                    Reason.STEP_FAILED, f"{name} raised {lines[-1].strip()[:300]}\n{''.join(lines)[-2000:]}"
                ) from None
            if made is None:
                raise Excluded(name)
        return record

    def _check(self, made: Any, pictures: Collection[str]) -> Fields:
        if not isinstance(made, dict) or not made.keys() >= set(pictures):
            raise TypeError(f"a step returns the record, with its {' and '.join(sorted(pictures))}, or None")
        arrays = {
            name: np.array(made[name]) if isinstance(made[name], Image.Image) else made[name]
            for name in pictures
        }
        image, masks = arrays["image"], self._schema.masks or ""
        is_8_bit = isinstance(image, np.ndarray) and image.dtype == np.uint8
        if not (is_8_bit and image.shape[2:] in ((3,), (4,)) and image.size):
            raise TypeError("image should be H x W x 3 pixels of uint8")
        arrays |= {masks: made[masks]} if masks in made and isinstance(made[masks], np.ndarray) else {}
        rest = {name: value for name, value in made.items() if name not in (*arrays, "id")}
        record: Fields = json.loads(json.dumps(rest, default=lambda value: value.tolist())) | arrays
        if len({len(record[name]) for name in self._schema.per_object if name in record}) > 1:
            raise ValueError(f"{', '.join(self._schema.per_object)} should have one entry for each object")
        return record

    def _match_classes(self, before: Fields, after: Fields) -> Fields:
        """A label and its name are one thing, so whichever a step has changed, the other follows."""
        for label, name in self._schema.class_fields:
            if label in after and after.get(name) == before.get(name) and after[label] != before.get(label):
                labels = after[label] if isinstance(after[label], list) else [after[label]]
                if unknown := [one for one in labels if one not in self._classes.names]:
                    raise ValueError(f"no class has the label {unknown[0]!r}: set {name} to name a new one")
                names = [self._classes.names[one] for one in labels]
                after[name] = names if isinstance(after[label], list) else names[0]
        return self._schema.relabel(after, self._classes.find_label)

    def _check_geometry(self, before: Fields, after: Fields) -> None:
        old, new = before["image"], after["image"]
        (height, width), schema = new.shape[:2], self._schema
        if new.shape[:2] == old.shape[:2]:
            return
        # Cutting at the right and the bottom moves nothing.
        has_moved = not np.array_equal(old[:height, :width], new)
        for name in filter(after.__contains__, (*schema.shapes, *schema.parts)):
            if isinstance(value := after[name], np.ndarray):
                size = value.shape[-2:] if name in schema.shapes else value.shape[:2]
                is_scaled = schema.types[name] == FieldType.PHOTO and before[name].shape[:2] != old.shape[:2]
                fits = (
                    size != before[name].shape[:2] if is_scaled else size == (height, width) or not len(value)
                )
            else:
                fits = not (has_moved and any(value) and value == before.get(name))
            boxes = value if name == schema.boxes else ()
            if not fits or any(
                min(x, y, width - x - across, height - y - down) < -1 for x, y, across, down in boxes
            ):
                raise ValueError(
                    f"the image is now {width}x{height}, and {name} does not fit it: change both"
                )
