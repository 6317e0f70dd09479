"""The defaults that depend on what the source holds, and the settings that it cannot be packed without."""

import json
import re
import shlex
from collections.abc import Callable
from contextlib import suppress

from packline.core.errors import Rejected, UsageError
from packline.core.recipe.model import ResolvedRecipe
from packline.core.recipe.source import ResolvedSource
from packline.core.schema import FieldType, Schema
from packline.dataset.digests import pixel_settings
from packline.formats import load_writer
from packline.pipeline.discover.sampling import PixelSample, choose_sample, sample_pixels
from packline.pipeline.resize.deep_images import make_range_error
from packline.sources import open_source
from packline.sources.base import Layout
from packline.sources.listing import Listing
from packline.workers.pool import Workers

_BETWEEN_0_AND_255 = 127
_LABEL_MAP_LINE = re.compile(r"(?m)^([^#:\r\n][^:\r\n]*):(\d+),(\d+),(\d+)")


def fit_recipe_to_source(
    workers: Workers, recipe: ResolvedRecipe, listing: Listing, note: Callable[[str], None]
) -> ResolvedRecipe:
    schema, capabilities = Schema(listing.metadata.types), load_writer(recipe.output.format).capabilities
    maps = [
        name
        for name, kind in schema.parts.items()
        if kind == FieldType.LABEL_MAP and capabilities.holds_parts
    ]
    has_annotations = maps or (schema.boxes and capabilities.only_fields is None)
    if has_annotations and recipe.resize.mode == "cover" and "mode" not in recipe.resize.model_fields_set:
        recipe = recipe.model_copy(update={"resize": recipe.resize.model_copy(update={"mode": "pad"})})
    # An output that exists has its ignore label saved, so this is done for a first pack alone.
    if "ignore_label" in recipe.source.model_fields_set and "version" in recipe.source.model_fields_set:
        return recipe
    items = choose_sample(listing, only_deep=not maps) if recipe.source.is_current else []
    sample = (
        workers.run(sample_pixels, recipe.source, pixel_settings(recipe), maps, items)
        if items
        else PixelSample()
    )
    if sample.dark and not sample.has_bright:
        raise make_range_error(*max(sample.dark, key=lambda one: one[1]))
    if sample.colours and not recipe.source.colors:
        raise _make_colours_error(recipe.source, sample)
    if sample.values == {0, 255} and "ignore_label" not in recipe.source.model_fields_set:
        note(f"The masks hold 0 and 255, so padding gets the ignore label {_BETWEEN_0_AND_255}.")
        source = recipe.source.model_copy(update={"ignore_label": _BETWEEN_0_AND_255})
        return recipe.model_copy(update={"source": source})
    return recipe


def _make_colours_error(source: ResolvedSource, sample: PixelSample) -> UsageError:
    """CVAT and others list each class's colour in `labelmap.txt`."""
    layout, rows = open_source(source), []
    with suppress(Rejected):
        if isinstance(layout, Layout):
            rows = _LABEL_MAP_LINE.findall(
                layout.tree().read("labelmap.txt", 1 << 20).decode("utf-8-sig", "replace")
            )
    colours: list[tuple[int, ...]] = [tuple(map(int, row[1:])) for row in rows] or sorted(
        sample.colours | {(value,) * 3 for value in sample.values}
    )
    settings = {"source.colors": colours} | ({"source.classes": [row[0] for row in rows]} if rows else {})
    options = " ".join(
        f"--set {shlex.quote(f'{key}={json.dumps(value, ensure_ascii=False)}')}"
        for key, value in settings.items()
    )
    which = (
        "those of labelmap.txt"
        if rows
        else "those of a sample, so check their order and add any that it lacks"
    )
    return UsageError(
        f"The label maps are in colour, and each colour needs a label. These are {which}: add {options}"
    )
