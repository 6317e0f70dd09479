"""Apply albumentations to a record, so that its annotations move with its image."""

import copy
import os
import secrets
import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from packline.annotations.geometry import Array
from packline.core.recipe.transforms import is_setting
from packline.core.schema import Fields, Schema
from packline.imaging.augment.object_targets import Key, ObjectTargets
from packline.imaging.augment.part_targets import PartTargets, height_and_width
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
        points = module.KeypointParams("xy", ["points"], remove_invisible=False)
        with warnings.catch_warnings(action="ignore"):  # that no transform here moves boxes
            self._plain = module.Compose(copy.deepcopy(steps), **options)
            self._with_boxes, self._with_points = (
                module.Compose(
                    copy.deepcopy(steps),
                    module.BboxParams("coco", ["objects"], clip=True, **filters),
                    one,
                    **options,
                )
                for one in (None, points)
            )

        seed = getattr(given, "seed", None)
        self._own_seed = seed if isinstance(seed, int) else 0
        self.seed(seed if isinstance(seed, int) else secrets.randbits(64))

    def seed(self, seed: int) -> None:
        self._seeded_in = os.getpid()
        for compose in (self._plain, self._with_boxes, self._with_points):
            compose.set_random_seed(seed)

    def __call__(self, record: Fields) -> Fields:
        if self._seeded_in != os.getpid():
            self.seed((_worker_seed() + self._own_seed) % 2**64)
        given = self._parts.to_targets(record)
        if self._schema.boxes_in(record) is None:
            return record | self._parts.from_targets(record, self._plain(**given))
        objects = ObjectTargets(record, self._schema)
        given |= {"bboxes": objects.boxes[objects.numbers], "objects": objects.numbers}
        layers, places = _stack_masks(objects.masks())
        if layers:
            given["masks"] = np.stack(layers)
        points = np.full_like(objects.points, np.nan)
        place_of = dict(zip(objects.mask_keys, places, strict=True))
        if len(points):
            # albumentations counts from the first pixel's centre, and a record from its corner.
            made = self._with_points(**given, keypoints=objects.points - 0.5, points=list(range(len(points))))
            rows = np.array(made["points"], int)
            points[rows[::-1]] = np.reshape(made["keypoints"], (-1, 2))[::-1] + 0.5
        else:
            made = self._with_boxes(**given)

        def mask_at(key: Key) -> Array:
            layer, value = place_of[key]
            return np.asarray(np.asarray(made["masks"][layer]) == value).view(np.uint8)

        numbers, (height, width) = list(map(int, made["objects"])), height_and_width(made["image"])
        moved = objects.from_targets(
            numbers, np.reshape(made["bboxes"], (-1, 4)), points, mask_at, (width, height)
        )
        if layers and not isinstance(made["masks"], np.ndarray):  # a last transform has made tensors
            moved[str(self._schema.masks)] = made["masks"].new_tensor(moved[str(self._schema.masks)])
        return record | moved | self._parts.from_targets(record, made)


def _stack_masks(masks: Iterable[Array]) -> tuple[list[Array], list[tuple[int, int]]]:
    """Paint masks that do not overlap into one label map. Returns the maps, and each mask's map and value."""
    layers: list[Array] = []
    counts: list[int] = []
    places = []
    for mask in masks:
        pixels = np.flatnonzero(mask)
        # 255 is left for a transform to fill borders with.
        free = (at for at, one in enumerate(layers) if counts[at] < 254 and not one.ravel()[pixels].any())
        if (at := next(free, len(layers))) == len(layers):
            layers.append(np.zeros(mask.shape, np.uint8))
            counts.append(0)
        counts[at] += 1
        layers[at].ravel()[pixels] = counts[at]
        places.append((at, counts[at]))
    return layers, places


def _worker_seed() -> int:
    """A DataLoader gives each worker a new seed each epoch, which follows `torch.manual_seed`."""
    data = sys.modules.get("torch.utils.data")
    worker = data and data.get_worker_info()
    return int(worker.seed) if worker else secrets.randbits(64)
