"""The defaults that depend on what the source holds, and the settings that it cannot be packed without."""

from collections.abc import Callable

from packline.core.errors import UsageError
from packline.core.pixel_settings import PartSettings
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import FieldType, Schema
from packline.dataset.digests import pixel_settings
from packline.formats import load_writer
from packline.pipeline.discover.colours import apply_colour_table, number_colours
from packline.pipeline.discover.sampling import PixelSample, choose_sample, sample_pixels
from packline.pipeline.resize.deep_images import make_range_error
from packline.sources.listing import Listing
from packline.workers.pool import Workers

_BETWEEN_0_AND_255 = 127


def fit_recipe_to_source(
    workers: Workers, recipe: ResolvedRecipe, listing: Listing, note: Callable[[str], None]
) -> ResolvedRecipe:
    schema, capabilities = Schema(listing.metadata.types), load_writer(recipe.output.format).capabilities
    maps = [
        name
        for name, kind in schema.parts.items()
        if kind == FieldType.LABEL_MAP and capabilities.holds_parts
    ]
    if (
        recipe.classes.values
        and listing.metadata.own_splits
        and not PartSettings(types=schema.parts).class_map
    ):
        raise UsageError(
            "classes.values is for a label map named mask, and the source has none: leave it out."
        )
    has_annotations = maps or (schema.boxes and capabilities.only_fields is None)
    if has_annotations and recipe.resize.mode == "cover" and "mode" not in recipe.resize.model_fields_set:
        recipe = recipe.model_copy(update={"resize": recipe.resize.model_copy(update={"mode": "pad"})})
    # An output that exists has its ignore label saved, so this is done for a first pack alone.
    if "ignore_label" in recipe.source.model_fields_set and "version" in recipe.source.model_fields_set:
        return apply_colour_table(recipe, listing, are_in_colour=False)
    items = choose_sample(listing, only_deep=not maps) if recipe.source.is_current else []
    sample = (
        workers.run(sample_pixels, recipe.source, pixel_settings(recipe), maps, items)
        if items
        else PixelSample()
    )
    if sample.dark and not sample.has_bright:
        raise make_range_error(*max(sample.dark, key=lambda one: one[1]))
    recipe = apply_colour_table(recipe, listing, are_in_colour=sample.has_colours)
    if sample.has_colours:
        return recipe if recipe.source.colors else number_colours(workers, recipe, listing, maps, note)
    labels = set(recipe.classes.values.values()) or sample.values
    if labels == {0, 255} and "ignore_label" not in recipe.source.model_fields_set:
        note(f"The masks hold 0 and 255, so padding gets the ignore label {_BETWEEN_0_AND_255}.")
        source = recipe.source.model_copy(update={"ignore_label": _BETWEEN_0_AND_255})
        return recipe.model_copy(update={"source": source})
    return recipe
