"""Where a picture's tiles lie, and what they are called."""

from packline.core.items import Id

# A tile's fields: its picture's id, and its x, y, width and height there.
SOURCE_ID, TILE = "source_id", "tile"

Tile = tuple[int, int, int, int]


def list_tiles(picture: tuple[int, int], size: tuple[int, int], overlap: int) -> list[Tile]:
    """Row by row. The last ones are flush with the edge, and none is larger than the picture."""
    width, height = map(min, picture, size)
    columns, rows = (
        [*range(0, length - edge, edge - overlap if length > edge else 1), length - edge]
        for length, edge in zip(picture, (width, height), strict=True)
    )
    return [(x, y, width, height) for y in rows for x in columns]


def name_tile(picture_id: Id, tile: Tile) -> str:
    return f"{picture_id}@{tile[0]}_{tile[1]}"


def split_tile_id(tile_id: str) -> tuple[str, str]:
    """Return the part that names the picture, and the part that names the place. It may be given as JSON."""
    picture, _, place = tile_id.rpartition("@")
    return (picture, place) if picture else (tile_id, "")
