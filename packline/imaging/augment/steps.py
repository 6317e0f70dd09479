"""Run the user's steps on a record, and check what they give back."""

import json
import random
import traceback
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
from PIL import Image

from packline.core.errors import Excluded, Reason, Rejected
from packline.core.schema import Fields, Schema
from packline.core.steps import StepCode, load_step


class Steps:
    def __init__(self, code: Sequence[StepCode], schema: Schema) -> None:
        self._steps = [(f"{one.module}:{one.function}", load_step(one)) for one in code]
        self._schema = schema

    def __call__(self, record: Fields, item_id: Any, seed: int) -> Fields:
        """Raises Excluded or Rejected."""
        pictures = {"image", *self._schema.parts} & record.keys()
        # So that a repair makes the same record.
        random.seed(seed)
        np.random.seed(seed % 2**32)
        for name, step in self._steps:
            try:
                if (made := step({**record, "id": item_id})) is not None:
                    record = self._check(made, pictures)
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
