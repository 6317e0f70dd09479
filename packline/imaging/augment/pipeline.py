"""Apply transforms to a record, so that its boxes and masks move with its image."""

import copy
import os
import secrets
import sys
import warnings
from typing import Any

import numpy as np

from packline.core.recipe.transforms import is_setting
from packline.core.schema import Fields, Schema
from packline.imaging.augment.targets import PartTargets, given_points, height_and_width, taken_points
from packline.imaging.augment.transforms import build_transforms, library

_BOX_FILTERS = ("min_area", "min_visibility", "min_width", "min_height")


def is_albumentations(transform: Any) -> bool:
    kinds = type(transform).__mro__
    return isinstance(transform, list | tuple) or any(
        kind.__module__.startswith("albumentations.") for kind in kinds
    )


class Pipeline:
    def __init__(self, given: Any, schema: Schema, ignore_label: int) -> None:
        """`given` is a Compose, one transform, or a list of transforms or of their names and arguments."""
        self._schema, self._parts = schema, PartTargets(schema, ignore_label)
        module, chance, filters = library(), 1.0, {}
        if isinstance(given, module.Compose):
            steps, chance = given.transforms, given.p
            if boxes := given.processors.get("bboxes"):
                filters = {name: getattr(boxes.params, name) for name in _BOX_FILTERS}
        else:
            steps = (
                [step for step in given if not is_setting(step)]
                if isinstance(given, list | tuple)
                else [given]
            )
        built = module.BasicTransform | module.BaseCompose
        steps = [
            copy.deepcopy(step) if isinstance(step, built) else build_transforms([step])[0] for step in steps
        ]
        options = {"p": chance, **self._parts.options()}
        points = schema.keypoints and module.KeypointParams("xy", ["points"], remove_invisible=False)
        with warnings.catch_warnings(action="ignore"):  # that no transform here moves boxes
            self._plain = module.Compose(copy.deepcopy(steps), **options)
            self._with_boxes = module.Compose(
                steps, module.BboxParams("coco", ["objects"], clip=True, **filters), points, **options
            )

        seed = getattr(given, "seed", None)
        self._own_seed = seed if isinstance(seed, int) else 0
        self.seed(seed if isinstance(seed, int) else secrets.randbits(64))

    def seed(self, seed: int) -> None:
        self._seeded_in = os.getpid()
        self._plain.set_random_seed(seed)
        self._with_boxes.set_random_seed(seed)

    def __call__(self, record: Fields) -> Fields:
        if self._seeded_in != os.getpid():
            self.seed((_worker_seed() + self._own_seed) % 2**64)
        schema = self._schema
        if (given := schema.boxes_in(record)) is None:
            return record | self._parts.taken(record, self._plain(**self._parts.given(record)))
        boxes, masks = np.array(given, np.float32).reshape(-1, 4), record.get(schema.masks or "")
        solid = np.flatnonzero((boxes[:, 2:] > 0).all(axis=1))
        more = {"masks": masks} if isinstance(masks, np.ndarray) and len(masks) else {}
        points = given_points(record, schema) if schema.keypoints else {}
        made = self._with_boxes(
            **self._parts.given(record), bboxes=boxes[solid], objects=solid.tolist(), **more, **points
        )
        pictures = self._parts.taken(record, made)
        if schema.keypoints in record:
            record = record | {schema.keypoints: taken_points(record, schema, made)}
        kept = [int(at) for at in made["objects"]]
        moved = np.array(made["bboxes"], np.float64).reshape(-1, 4).round(2).tolist()
        result = {
            **record,
            **schema.kept_objects(record, kept),
            **pictures,
            str(schema.boxes): moved,
        }
        if more:
            result[str(schema.masks)] = made["masks"][kept]
        elif isinstance(masks, np.ndarray):
            result[str(schema.masks)] = np.zeros((0, *height_and_width(made["image"])), np.uint8)
        return result


def _worker_seed() -> int:
    """A DataLoader gives each worker a new seed each epoch, which follows `torch.manual_seed`."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return int(worker.seed) if worker else secrets.randbits(64)
