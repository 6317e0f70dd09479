"""The parts of a resolved recipe that decide what a store holds."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import xxhash

from packline.core.pixel_settings import PIXEL_VERSION, PartSettings, PixelSettings
from packline.core.recipe.model import AugmentSettings, Recipe, ResolvedRecipe
from packline.formats import writer_class

# At their defaults these leave a pixel digest as it was, so that an earlier store's records are still reused.
_ADDED_SINCE_VERSION_1 = ("icc", "range", "step")


def pixel_settings(recipe: ResolvedRecipe) -> PixelSettings:
    resize, output, rules = recipe.resize, recipe.output, writer_class(recipe.output.format).rules
    by_albumentations = rules.fixed_resize and resize.size
    return PixelSettings(
        mode=resize.mode,
        sizes=resize.size,
        filter="albumentations" if by_albumentations else resize.filter,
        exact=resize.exact,
        step=resize.step,
        codec=output.codec,
        quality=output.quality,
        **recipe.image.model_dump(),
    )


def digest_of(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def part_settings(recipe: Recipe, types: Mapping[str, str]) -> PartSettings:
    source = recipe.source
    return PartSettings(types=dict(types), ignore_label=source.ignore_label, upright=source.upright_boxes)


def pixel_digest(recipe: ResolvedRecipe, split: str, parts: Mapping[str, str]) -> str:
    """With a source's fingerprint, this is a record's pixel key: equal keys mean equal images."""
    settings = dataclasses.asdict(pixel_settings(recipe))
    del settings["max_pixels"]
    for key in _ADDED_SINCE_VERSION_1:
        if settings[key] == getattr(PixelSettings(), key):
            del settings[key]
    if augment := recipe.augment_in(split):
        settings["augment"] = augment.model_dump(mode="json", exclude={"copies"})
    if recipe.code:
        settings["steps"] = [[code.module, code.function, code.digest] for code in recipe.code]
    if parts:
        settings["parts"] = dataclasses.asdict(part_settings(recipe, parts))
    return digest_of([PIXEL_VERSION, settings])


def is_shuffled(recipe: Recipe, split: str) -> bool:
    by_default = split == "train" and writer_class(recipe.output.format).rules.shuffles_train
    return by_default if recipe.output.shuffle is None else recipe.output.shuffle


def content_settings(recipe: Recipe) -> dict[str, Any]:
    """What a later pack into the same store may not change without being told to overwrite."""
    rule = recipe.split.model_dump(include={"valid", "test"})
    shares = {name: size if isinstance(size, float) else None for name, size in rule.items()}
    augment = recipe.augment.model_dump(mode="json") if recipe.augment else {}
    sections = {
        "output": recipe.output.model_dump(mode="json", exclude={"path", "roots", "single"})
        | {"shuffle": is_shuffled(recipe, "train")},
        "resize": recipe.resize.model_dump(mode="json"),
        "image": recipe.image.model_dump(mode="json", exclude={"max_pixels"}),
        "augment": {key: augment.get(key) for key in AugmentSettings.model_fields},
        "split": {
            **shares,
            "seed": recipe.split.seed if any(shares.values()) else None,
            **recipe.split.model_dump(include={"stratify", "group", "duplicates"}),
        },
    }
    return {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}


def for_manifest(recipe: Recipe) -> dict[str, Any]:
    """The recipe without what ties it to one place or one run, so that the output can be moved."""
    return recipe.model_dump(
        mode="json", exclude={"run": True, "schedule": True, "output": {"path", "roots"}}
    )
