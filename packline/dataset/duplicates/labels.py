"""What has to agree between the labels of two copies."""

import functools
import json
from collections.abc import Callable
from typing import NamedTuple

import msgspec
import xxhash

from packline.core.fields_json import decode_fields
from packline.core.schema import FieldType, Schema
from packline.dataset.index import IndexRow


class Labels(NamedTuple):
    """Each is None for an item with no such label, which conflicts with none."""

    # All copies should have the same classes, and as many objects of each.
    classes: str | None
    # A resized copy has other coordinates, so shapes are compared only where the picture is the very same.
    picture: str | None = None
    shapes: str | None = None


def make_label_describer(schema: Schema) -> Callable[[IndexRow], Labels]:
    has_label_maps = FieldType.LABEL_MAP in schema.parts.values()

    @functools.lru_cache(maxsize=1024)
    def read(text: str) -> tuple[str | None, bytes]:
        fields = decode_fields(text)
        classes = sorted(schema.name_classes(fields))
        # Two files may list the same objects in another order.
        shapes = (
            name.encode() + entry
            for name in schema.shapes
            for entry in map(msgspec.json.encode, fields.get(name) or ())
        )
        return json.dumps(classes) if classes else None, b"".join(sorted(shapes))

    def describe(row: IndexRow) -> Labels:
        classes, shapes = read(row.as_listed)
        # The hash covers the photo and its label maps, so beside the same photo it tells the maps apart.
        shapes += str(row.content_hash).encode() * has_label_maps
        if not shapes:
            return Labels(classes)
        picture = b"%d %d %s" % (row.width, row.height, row.thumbnail or b"")
        return Labels(classes, xxhash.xxh3_64_hexdigest(picture), xxhash.xxh3_64_hexdigest(shapes))

    return describe
