"""Give each colour of colour-coded label maps a label."""

import json
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import islice, starmap
from typing import TYPE_CHECKING

from packline.core.bundles import split_bundle
from packline.core.errors import Rejected, UsageError
from packline.core.pixel_settings import PixelSettings
from packline.core.recipe.model import ResolvedRecipe
from packline.core.recipe.source import ResolvedSource
from packline.dataset.digests import pixel_settings
from packline.pipeline.resize.item_reader import ItemReader
from packline.sources import open_source
from packline.sources.base import Layout
from packline.sources.colour_tables import Colour, read_colour_table
from packline.sources.listing import Listing, PlannedItem
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Workers

if TYPE_CHECKING:
    from packline.annotations.geometry import Array

_MOST_COLOURS, _BATCH = 255, 500


def apply_colour_table(recipe: ResolvedRecipe, listing: Listing, *, are_in_colour: bool) -> ResolvedRecipe:
    """The source's own table gives the colours and the classes. It may have grown since an earlier pack."""
    source, layout = recipe.source, open_source(recipe.source)
    if not (isinstance(layout, Layout) and source.is_current and (are_in_colour or source.colors)):
        return recipe
    table, given = read_colour_table(layout.tree(), source.encoding), source.colors or ()
    if not table or tuple(table)[: len(given)] != given:
        return recipe
    names = tuple(table.values())
    edited = recipe.classes.edit_names(names)
    are_all_named = set(listing.metadata.class_names.values()) <= set(edited) and len(set(names)) == len(
        names
    )
    # With new values, the table's names would be those of other labels.
    are_all_named &= not recipe.classes.values
    update = {"colors": tuple(table), "classes": source.classes or (names if are_all_named else None)}
    return recipe.model_copy(update={"source": source.model_copy(update=update)})


def number_colours(
    workers: Workers,
    recipe: ResolvedRecipe,
    listing: Listing,
    maps: Sequence[str],
    note: Callable[[str], None],
) -> ResolvedRecipe:
    """Look through every label map. Black is the first colour, and the others follow in sorted order."""
    sql = "SELECT rowid, 0, id, location, fingerprint, stamp, size, '', NULL, NULL FROM items WHERE reason IS NULL"
    items, seen, solid = starmap(PlannedItem, listing.query(sql)), set[Colour](), set[Colour]()
    while (batch := list(islice(items, _BATCH))) and len(seen) <= _MOST_COLOURS:
        found = workers.run(_list_colours, recipe.source, pixel_settings(recipe), maps, batch)
        seen, solid = seen | found[0], solid | found[1]
    if len(seen) > _MOST_COLOURS or seen != solid:
        fault = (
            f"have over {_MOST_COLOURS} colours"
            if len(seen) > _MOST_COLOURS
            else "have colours that fill no area"
        )
        raise UsageError(
            f"The label maps {fault}, as JPEG and smooth resizing leave them. Save them again without that, or list "
            f"the colour of each label, as in --set 'source.colors={json.dumps(sorted(seen)[:20])}'."
        )
    colours = sorted(seen | {(0, 0, 0)})
    note(f"The label maps are in colour. From 0 on, the labels stand for {json.dumps(colours)}.")
    return recipe.model_copy(update={"source": recipe.source.model_copy(update={"colors": tuple(colours)})})


def _list_colours(
    marker: CrashMarker,
    source: ResolvedSource,
    settings: PixelSettings,
    maps: Sequence[str],
    items: Sequence[PlannedItem],
) -> tuple[set[Colour], set[Colour]]:
    """In a worker. Returns all the colours, and those that fill two by two pixels somewhere, as no blend does."""
    import numpy as np

    from packline.imaging.label_maps import decode_label_map

    seen, solid = set[int](), set[int]()
    with closing(ItemReader(marker, source, source.work or "")) as reader:
        for item in (
            item for item in items if item.rank not in marker.suspect and len(seen) <= _MOST_COLOURS
        ):
            with suppress(Rejected):
                parts = split_bundle(reader.read(item))[1]
                for name in parts.keys() & maps:
                    if (
                        values := decode_label_map(parts[name], settings.max_pixels, settings.page).values
                    ).shape[2:] >= (3,):
                        codes = values[..., :3] @ np.array([1 << 16, 1 << 8, 1], np.int32)
                        corner = codes[1:, 1:]
                        is_solid = (
                            (corner == codes[:-1, 1:])
                            & (corner == codes[1:, :-1])
                            & (corner == codes[:-1, :-1])
                        )
                        seen.update(_list_values(codes.ravel()))
                        solid.update(_list_values(corner[is_solid]))
    return {_as_colour(code) for code in seen}, {_as_colour(code) for code in solid}


def _list_values(codes: "Array") -> list[int]:
    """Most pixels repeat the one before, and leaving those out is quicker than sorting them."""
    return [*codes[:1].tolist(), *codes[1:][codes[1:] != codes[:-1]].tolist()]


def _as_colour(code: int) -> Colour:
    return code >> 16, code >> 8 & 255, code & 255
