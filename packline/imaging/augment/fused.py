"""Run the crops and flips that a transform begins with as one step. Any steps after them stay the library's."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import cv2

from packline.core.schema import Fields, FieldType, Schema
from packline.imaging.augment import crops
from packline.imaging.augment.pipeline import Pipeline, build_steps, is_albumentations
from packline.imaging.augment.torchvision import TorchvisionPipeline, is_torchvision, list_top_steps


class FusedTransforms:
    def __init__(self, steps: Sequence[crops.Step], rest: Callable[[Fields], Fields] | None) -> None:
        self._steps, self.rest = steps, rest

    def __call__(self, record: Fields) -> Fields:
        pixels = record["image"]
        for step in self._steps:
            pixels = step(pixels)
        if not self.rest:
            return record | {"image": pixels}
        return self.rest(record | {"image": pixels if pixels.flags.c_contiguous else pixels.copy()})


def fuse_transforms(given: Any, schema: Schema) -> FusedTransforms | None:
    """None where nothing can be fused, and for records with annotations, which the library has to move."""
    if given is None or schema.shapes or schema.parts or schema.types.get("image") != FieldType.PHOTO:
        return None
    if is_torchvision(given):
        steps = list_top_steps(given)
        fused = list(itertools.takewhile(bool, map(_from_torchvision, steps)))
        rest: Any = steps[len(fused) :] and TorchvisionPipeline(steps[len(fused) :], schema)
    elif is_albumentations(given):
        steps, chance = build_steps(given)
        fused = list(itertools.takewhile(bool, map(_from_albumentations, steps if chance == 1 else ())))
        rest = steps[len(fused) :] and Pipeline(steps[len(fused) :], schema, 0)
    else:
        return None
    return FusedTransforms(fused, rest or None) if fused else None


def _name_in(package: str, step: Any) -> str:
    """A subclass of the user's may do anything, so it has no name here."""
    return type(step).__name__ if type(step).__module__.startswith(package) else ""


def _from_albumentations(step: Any) -> Any:
    match _name_in("albumentations.", step):
        case "HorizontalFlip" | "VerticalFlip" as name:
            return crops.RandomFlip(name == "HorizontalFlip", step.p)
        case "RandomCrop" if step.p == 1 and not step.pad_if_needed:
            return crops.RandomCrop(step.height, step.width)
        case "RandomResizedCrop" if step.p == 1 and step.interpolation == cv2.INTER_LINEAR:
            is_plain = not getattr(step, "area_for_downscale", None)
            return is_plain and crops.RandomResizedCrop(
                step.size[0], step.size[1], step.scale, step.ratio, False
            )
    return None


def _from_torchvision(step: Any) -> Any:
    match _name_in("torchvision.", step):
        case "RandomHorizontalFlip" | "RandomVerticalFlip" as name:
            return crops.RandomFlip(name == "RandomHorizontalFlip", step.p)
        case "RandomCrop" if not (step.padding or step.pad_if_needed):
            return crops.RandomCrop(*step.size)
        case "RandomResizedCrop" if (
            step.antialias and getattr(step.interpolation, "value", step.interpolation) == "bilinear"
        ):
            return crops.RandomResizedCrop(
                step.size[0], step.size[1], step.scale, (min(step.ratio), max(step.ratio)), True
            )
    return None
