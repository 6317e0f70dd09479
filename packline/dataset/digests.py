"""The parts of a resolved recipe that decide what a store holds."""

import dataclasses
import json
import re
from collections.abc import Mapping
from typing import Any

import xxhash
from pydantic_core import to_jsonable_python

from packline.core.pixel_settings import PIXEL_VERSION, PartSettings, PixelSettings
from packline.core.recipe.keys import Affects, list_keys
from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.core.schema import Skeletons
from packline.formats import load_writer

# Stored digests hold these even at their defaults. Any other key counts only where it is set, so neither list grows.
_ALWAYS_IN_PIXEL_DIGEST = ("mode", "sizes", "filter", "exact", "orientation", "alpha", "codec", "quality")
_ALWAYS_IN_FILTER_DIGEST = ("min_size", "max_aspect", "min_sharpness", "require", "classes")


def pixel_settings(recipe: ResolvedRecipe) -> PixelSettings:
    resize = recipe.resize
    output = recipe.output
    capabilities = load_writer(recipe.output.format).capabilities
    by_albumentations = capabilities.fixed_resize and resize.size
    page = 0 if output.codec == "copy" else recipe.image.page  # a copy loses no page
    image: dict[str, Any] = recipe.image.model_dump() | {"icc": recipe.image.icc or "srgb", "page": page}
    return PixelSettings(
        mode=resize.mode,
        sizes=resize.size,
        filter="albumentations" if by_albumentations else resize.filter,
        exact=resize.exact,
        step=resize.step,
        codec=output.codec,
        quality=output.quality,
        **image,
    )


def hash_json(value: Any) -> str:
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def part_settings(recipe: Recipe, types: Mapping[str, str]) -> PartSettings:
    source = recipe.source
    upright, colors = source.upright_boxes, source.colors or ()
    if not source.is_current:
        upright, colors = bool(upright), source.colors  # type: ignore[assignment]
    values = tuple(sorted(recipe.classes.values.items())) or None
    return PartSettings(
        types=dict(types), ignore_label=source.ignore_label, upright=upright, colors=colors, values=values
    )


def _non_default(recipe: Recipe, effect: Affects) -> dict[str, Any]:
    """By their full names, less the sections that stored digests leave out."""
    return {
        re.sub(r"^(resize|image|output|filter|split)\.", "", str(key)): to_jsonable_python(value)
        for key in list_keys(Recipe, effect)
        if (value := key.read(recipe)) != key.default
    }


def selection_settings(recipe: Recipe, skeletons: Skeletons) -> list[Any]:
    """What decides a store's records besides its items and their pixels, as its digest has it."""
    rest = _non_default(recipe, Affects.SELECTION)
    for name in ("max_pixels", "duplicates"):
        rest.pop(name, None)
    filters = recipe.filter.model_dump(include=set(_ALWAYS_IN_FILTER_DIGEST)) | rest if rest else None
    return [recipe.image.max_pixels, recipe.split.duplicates, *filter(None, (skeletons, filters))]


def pixel_digest(recipe: ResolvedRecipe, split: str, parts: Mapping[str, str]) -> str:
    """With a source's fingerprint, this is a record's pixel key: equal keys mean equal images."""
    pixels, settings = pixel_settings(recipe), _non_default(recipe, Affects.PIXELS)
    settings.pop("size", None)
    settings |= {name: getattr(pixels, name) for name in _ALWAYS_IN_PIXEL_DIGEST}
    if recipe.image.icc == "srgb":
        settings["icc"] = "srgb"
    if recipe.image.page:
        settings["page"] = recipe.image.page
    if augment := recipe.augment_in(split):
        settings["augment"] = augment.model_dump(mode="json", exclude={"copies", "independent"})
    if recipe.code:
        settings["steps"] = [[code.module, code.function, code.digest] for code in recipe.code]
    if parts:
        own = dataclasses.asdict(part_settings(recipe, parts))
        settings["parts"] = {name: value for name, value in own.items() if value is not None}
    return hash_json([PIXEL_VERSION, settings])


def is_shuffled(recipe: Recipe, split: str) -> bool:
    by_default = split == "train" and load_writer(recipe.output.format).capabilities.shuffles_train
    return by_default if recipe.output.shuffle is None else recipe.output.shuffle


def content_settings(recipe: Recipe) -> dict[str, Any]:
    """What a later pack into the same store may not change without being told to overwrite."""
    settings = {str(key): to_jsonable_python(key.read(recipe)) for key in list_keys(Recipe, Affects.STORE)}
    # A count may change, since that only adds or drops items. A fraction or its seed would move them.
    sizes = {"split.valid": recipe.split.valid, "split.test": recipe.split.test}
    fractions = {key: size if isinstance(size, float) else None for key, size in sizes.items()}
    seed = recipe.split.seed if any(fractions.values()) else None
    return settings | fractions | {"split.seed": seed, "output.shuffle": is_shuffled(recipe, "train")}


def dump_for_manifest(recipe: Recipe) -> dict[str, Any]:
    """The recipe without what ties it to one place or one run, so that the output can be moved."""
    return recipe.model_dump(
        mode="json", exclude={"run": True, "schedule": True, "output": {"path", "roots"}}
    )
