"""Which good items a recipe's `filter` leaves out. Each rule raises Excluded."""

from packline.core.errors import Excluded, UsageError
from packline.core.messages import did_you_mean
from packline.core.recipe.model import FilterSettings
from packline.core.schema import Fields, Schema
from packline.sources.listing import SourceMetadata


def check_filter(settings: FilterSettings, metadata: SourceMetadata) -> None:
    """A misspelt name would leave out everything."""
    classes = list(metadata.class_names.values())
    for kind, names, known in (
        ("class", settings.classes, classes),
        ("field", settings.require, metadata.types),
    ):
        for name in (name for name in names if name not in known):
            if known:
                raise UsageError(did_you_mean(kind, name, known))
            raise UsageError(f"The source has no {kind} '{name}' to filter by.")


def filter_by_fields(settings: FilterSettings, schema: Schema, fields: Fields, location: object) -> None:
    for name in settings.require:
        has_file = name in location if isinstance(location, dict) else not isinstance(location, str)
        is_part = name in schema.parts and has_file
        if not is_part and fields.get(name) in (None, "", [], [""]):
            raise Excluded("require")
    if settings.classes and not any(name in settings.classes for _, name in schema.classes_in(fields)):
        raise Excluded("classes")


def filter_by_picture(settings: FilterSettings, width: int, height: int, sharpness: float | None) -> None:
    """The size is the upright original's, or 0 where that is unknown."""
    short, long = sorted((width, height))
    if settings.min_size and 0 < short < settings.min_size:
        raise Excluded("min_size")
    if settings.max_aspect and long > short * settings.max_aspect:
        raise Excluded("max_aspect")
    if settings.min_sharpness and sharpness is not None and sharpness < settings.min_sharpness:
        raise Excluded("min_sharpness")
