"""Replace each listed picture by its tiles. The workers read its size, and cut its annotations."""

import json
from collections.abc import Sequence
from contextlib import closing
from typing import Any

import xxhash

from packline.core.errors import Rejected, UnknownOrientation, UsageError
from packline.core.messages import format_count
from packline.core.pixel_settings import parse_size
from packline.core.progress import ProgressListener
from packline.core.recipe.model import ResolvedRecipe
from packline.core.schema import FieldType, Schema
from packline.core.threads import thread_map
from packline.core.tiles import SOURCE_ID, TILE, list_tiles, name_tile
from packline.dataset.digests import pixel_settings
from packline.pipeline.resize.item_reader import ItemReader, make_batches
from packline.pipeline.resize.resizer import describe_crash, make_orientation_error
from packline.sources.listing import LISTED_BAD, Listing, PlannedItem
from packline.workers.crash_marker import CrashMarker
from packline.workers.pool import Workers

_MOST_TILES = 100_000  # of one picture
_BATCH_ITEMS = 50
_PICTURES = "SELECT rowid, 0, id, location, fingerprint, stamp, size, fields, reason, detail FROM items"
_COLUMNS = "id, fingerprint, size, fields, reason, detail, picture"

# A picture's row in the listing, and then the columns above.
_Row = tuple[Any, ...]


def cut_into_tiles(
    workers: Workers, recipe: ResolvedRecipe, listing: Listing, progress: ProgressListener
) -> None:
    assert recipe.tile
    metadata = listing.metadata
    schema = Schema(metadata.types, metadata.skeletons)
    if metadata.array_layout is not None or listing.value("SELECT 1 FROM texts"):
        raise UsageError(
            "Arrays, and texts that name images by their ids, cannot be cut into tiles: leave out tile."
        )
    if metadata.has_urls:
        raise UsageError(
            "Tiles are planned from the pictures' sizes, which a list of URLs does not give: "
            "pack it with no tile and no size, and then cut that output into tiles."
        )
    if recipe.tile.keep_empty < 1 and metadata.own_splits and not schema.boxes:
        raise UsageError(
            "tile.keep_empty is for tiles with no object, and the source has no objects: leave it out."
        )
    progress.begin("tile", sum(metadata.own_splits.values()))
    skipped = 0
    with listing.connect() as db:
        db.execute(f"CREATE TEMP TABLE tiles (item, {_COLUMNS})")
        batches = make_batches((PlannedItem(*row) for row in db.execute(_PICTURES)), _BATCH_ITEMS)
        for count, rows, empty in thread_map(
            lambda items: workers.run(_cut, recipe, schema, items), batches, workers.size
        ):
            db.executemany("INSERT INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)
            skipped += empty
            progress.advance(count)
        db.execute("CREATE TEMP TABLE pictures AS SELECT rowid AS item, split, location, stamp FROM items")
        db.execute("DELETE FROM items")
        db.execute(
            f"""INSERT INTO items (split, location, stamp, {_COLUMNS})
            SELECT split, location, stamp, {_COLUMNS} FROM tiles JOIN pictures USING (item) ORDER BY tiles.rowid"""
        )
    metadata.types |= {SOURCE_ID: FieldType.JSON, TILE: FieldType.JSON}
    if skipped:
        progress.note(f"tile.keep_empty leaves out {format_count(skipped, 'tile')} with no object.")


def _cut(
    marker: CrashMarker, recipe: ResolvedRecipe, schema: Schema, items: Sequence[PlannedItem]
) -> tuple[int, list[_Row], int]:
    """In a worker. Returns the number of pictures, the rows for them, and how many empty tiles were left out."""
    rows, skipped = list[_Row](), 0
    with closing(ItemReader(marker, recipe.source, recipe.source.work or "")) as reader:
        reader.expect(item for item in items if not item.reason)
        for item in items:
            try:
                if item.rank in marker.failed:
                    raise describe_crash(marker.failed[item.rank], marker.seconds)
                if item.reason:
                    rows.append(
                        (
                            item.rank,
                            item.id,
                            item.fingerprint,
                            0,
                            item.fields,
                            item.reason,
                            item.detail,
                            item.id,
                        )
                    )
                    continue
                own, empty = _cut_picture(recipe, schema, item, reader.read(item))
                rows, skipped = rows + own, skipped + empty
            except Rejected as problem:
                reason, detail = problem.reason.value, json.dumps(problem.detail)
                rows.append(
                    (item.rank, item.id, LISTED_BAD + reason, 0, item.fields, reason, detail, item.id)
                )
            except UnknownOrientation:
                raise make_orientation_error(item.id) from None
    return len(items), rows, skipped


def _cut_picture(
    recipe: ResolvedRecipe, schema: Schema, item: PlannedItem, data: bytes
) -> tuple[list[_Row], int]:
    from packline.imaging.tile_annotations import cut_annotations
    from packline.imaging.tiles import measure_picture

    settings, picture_id = recipe.tile, json.loads(item.id)
    assert settings
    size, orientation = measure_picture(data, pixels := pixel_settings(recipe))
    edges = parse_size(settings.size)
    if size[0] * size[1] > _MOST_TILES * (edges[0] - settings.overlap) * (edges[1] - settings.overlap):
        raise UsageError(
            f"{picture_id} would have over {_MOST_TILES:,} tiles: raise tile.size, or lower tile.overlap."
        )
    tiles, rows = list_tiles(size, edges, settings.overlap), []
    each = cut_annotations(
        json.loads(item.fields), schema, size, orientation, pixels, tiles, settings.min_visible
    )
    for tile, fields in zip(tiles, each, strict=True):
        tile_id = json.dumps(name_tile(picture_id, tile))
        if (
            schema.boxes_in(fields)
            or xxhash.xxh3_64_intdigest(f"empty {tile_id}".encode()) < settings.keep_empty * 2**64
        ):
            text = json.dumps(fields | {SOURCE_ID: picture_id, TILE: tile})
            rows.append(
                (item.rank, tile_id, item.fingerprint, item.size // len(tiles), text, None, None, item.id)
            )
    return rows, len(tiles) - len(rows)
