"""Apply albumentations to a record, so that its annotations move with its image."""

import copy
import os
import random
import secrets
import sys
import warnings
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from typing import Any

import numpy as np

from packline.annotations.geometry import Array
from packline.annotations.objects import make_masks
from packline.core.recipe.transforms import is_setting
from packline.core.schema import Fields, FieldType, Schema
from packline.imaging.augment.coordinate_maps import (
    COORDINATE_MAPS,
    locate_points,
    make_coordinate_maps,
    read_coordinate_maps,
)
from packline.imaging.augment.object_targets import Key, Locate, ObjectTargets
from packline.imaging.augment.part_targets import PartTargets, height_and_width
from packline.imaging.augment.transforms import build_transforms, library

_NEAREST, _REPEATING_BORDERS = 0, (2, 3, 4)  # OpenCV's numbers
_NEED_A_MASK = ("CropNonEmptyMaskIfExists", "MaskDropout")
_BOX_FILTERS = ("min_area", "min_visibility", "min_width", "min_height")


def is_albumentations(transform: Any) -> bool:
    kinds = type(transform).__mro__
    return isinstance(transform, list | tuple) or any(
        kind.__module__.startswith("albumentations.") for kind in kinds
    )


def build_steps(given: Any) -> tuple[list[Any], float]:
    """Return copies of the transforms, and the chance that any of them is applied."""
    module, chance = library(), 1.0
    if isinstance(given, module.Compose):
        steps, chance = given.transforms, given.p
    else:
        steps = (
            [step for step in given if not is_setting(step)] if isinstance(given, list | tuple) else [given]
        )
    built = module.BasicTransform | module.BaseCompose
    return [
        copy.deepcopy(one) if isinstance(one, built) else build_transforms([one])[0] for one in steps
    ], chance


class Pipeline:
    def __init__(self, given: Any, schema: Schema, ignore_label: int) -> None:
        """`given` is a Compose, one transform, or a list of transforms or of their names and arguments."""
        self._schema, self._parts = schema, PartTargets(schema, ignore_label)
        module, (steps, chance), filters = library(), build_steps(given), {}
        if isinstance(given, module.Compose) and (boxes := given.processors.get("bboxes")):
            filters = {name: getattr(boxes.params, name) for name in _BOX_FILTERS}
        self._loses_points = any(map(_loses_points, _list_steps(steps)))
        self._needs_mask = any(type(step).__name__ in _NEED_A_MASK for step in _list_steps(steps))
        targets = self._parts.list_targets() | dict.fromkeys(COORDINATE_MAPS, "mask")
        options = {"p": chance, "additional_targets": targets, "mask_interpolation": _NEAREST}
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

    def seed(self, seed: int, *, independent: bool = True) -> None:
        self._seeded_in = os.getpid()
        # The library's own seeding gives every transform the same numbers, so here they draw from one stream.
        shared, own = (np.random.default_rng(seed), random.Random(seed)), random.Random(f"compose {seed}")
        for compose in (self._plain, self._with_boxes, self._with_points):
            if independent:
                compose.set_random_state(*shared)
                compose.py_random = own
            else:
                compose.set_random_seed(seed)

    def __call__(self, record: Fields) -> Fields:
        if self._seeded_in != os.getpid():
            self.seed((_worker_seed() + self._own_seed) % 2**64)
        given = self._parts.to_targets(record)
        if self._needs_mask:
            given["mask"] = _find_foreground(record, self._schema)
        if self._schema.boxes_in(record) is None:
            return record | self._parts.from_targets(record, self._plain(**given))
        objects = ObjectTargets(record, self._schema)
        given |= {"bboxes": objects.boxes[objects.numbers], "objects": objects.numbers}
        layers, places = _stack_masks(objects.masks())
        if layers:
            given["masks"] = np.stack(layers)
        made, locate = self._apply(given, objects)
        place_of = dict(zip(objects.mask_keys, places, strict=True))

        def mask_at(key: Key) -> Array:
            layer, value = place_of[key]
            return np.asarray(np.asarray(made["masks"][layer]) == value).view(np.uint8)

        numbers, (height, width) = list(map(int, made["objects"])), height_and_width(made["image"])
        moved = objects.from_targets(
            numbers, np.reshape(made["bboxes"], (-1, 4)), locate, mask_at, (width, height)
        )
        if layers and not isinstance(made["masks"], np.ndarray):  # a last transform has made tensors
            moved[str(self._schema.masks)] = made["masks"].new_tensor(moved[str(self._schema.masks)])
        return record | moved | self._parts.from_targets(record, made)

    def _apply(self, given: dict[str, Any], objects: ObjectTargets) -> tuple[dict[str, Any], Locate]:
        points = np.full_like(objects.points, np.nan)
        if not len(points):
            made = self._with_boxes(**given)
        elif self._loses_points:
            made = self._with_boxes(**given, **make_coordinate_maps(given["image"].shape[:2]))
            return made, partial(locate_points, read_coordinate_maps(made), objects.points)
        else:
            # albumentations counts from the first pixel's centre, and a record from its corner.
            made = self._with_points(**given, keypoints=objects.points - 0.5, points=list(range(len(points))))
            points[np.array(made["points"], int)] = np.reshape(made["keypoints"], (-1, 2)) + 0.5
        return made, lambda rows, before, after: points[rows]


def _list_steps(steps: Iterable[Any]) -> Iterator[Any]:
    for step in steps:
        yield step
        yield from _list_steps(getattr(step, "transforms", ()))


def _loses_points(step: Any) -> bool:
    """A distortion rounds or drops keypoints, and a border that repeats the picture mixes up those of the copies."""
    names = {kind.__name__ for kind in type(step).__mro__}
    return "BaseDistortion" in names or getattr(step, "border_mode", 0) in _REPEATING_BORDERS


def _find_foreground(record: Fields, schema: Schema) -> Array:
    """Make the `mask` that some transforms choose their place by."""
    for name, kind in schema.parts.items():
        if kind == FieldType.LABEL_MAP and name in record:
            return np.array(record[name])
    height, width = record["image"].shape[:2]
    masks = record.get(schema.masks or "")
    if not isinstance(masks, np.ndarray):
        masks = make_masks(record, schema, (width, height)) if schema.boxes_in(record) else ()
    return reduce(np.maximum, masks, np.zeros((height, width), np.uint8))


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
