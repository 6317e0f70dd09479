"""Work out one store's entry from the items that were chosen for it."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import xxhash

from packline.core.errors import UsageError
from packline.core.recipe.model import Recipe, ResolvedRecipe
from packline.core.schema import FOLD, FRAME, Fields, FieldType, Schema, infer_types, sort_by_label
from packline.dataset.digests import dump_for_manifest, hash_json, pixel_digest, selection_settings
from packline.dataset.manifest import FORMAT_VERSION, StoreEntry
from packline.dataset.stores import IndexedStore
from packline.formats import load_writer
from packline.formats.base import size_names
from packline.pipeline.resize.reuse import is_same_file
from packline.pipeline.staging import PlannedStore
from packline.sources.listing import Listing, SourceMetadata
from packline.storage.trees.base import suffix_of

Warn = Callable[[str], None]

_SINGLE = "store"
_ROWS_PER_READ, _BYTES_PER_READ = 500, 8 << 20


class _StoreContents:
    def __init__(
        self, listing: Listing, schema: Schema, recipe: ResolvedRecipe, split: str, warn: Warn
    ) -> None:
        self.schema, self.recipe, self.split, self.warn = schema, recipe, split, warn
        self.classes = sort_by_label(listing.metadata.class_names)
        self.array_layout = listing.metadata.array_layout
        self._listing, self._name, self._added = (
            listing,
            store_name(recipe, split),
            added_fields(recipe, split),
        )

    def _column(self, column: str) -> Iterator[Any]:
        sql = f"SELECT {column} FROM chosen WHERE store = ? AND reason IS NULL ORDER BY rank"
        return (json.loads(value) for (value,) in self._listing.query(sql, self._name))

    def ids(self) -> Iterator[Any]:
        return self._column("id")

    def fields(self) -> Iterator[dict[str, Any]]:
        for fields in self._column("fields"):
            fields.pop(FRAME, None)
            yield fields | self._added

    def whole_source(self) -> Iterator[dict[str, Any]]:
        added = added_fields(self.recipe, "train")
        yield {"id": None}
        for item_id, text in self._listing.query("SELECT id, fields FROM items WHERE reason IS NULL"):
            (fields := json.loads(text)).pop(FRAME, None)
            yield {"id": json.loads(item_id), **fields, **added}

    def select_filled(self, names: Sequence[str]) -> list[str]:
        empty = set(names)
        for fields in self.whole_source() if names else ():
            values = ((name, fields[name]) for name in empty & fields.keys())
            empty -= {name for name, value in values if not isinstance(value, list) or any(value)}
            if not empty:
                break
        return [name for name in names if name not in empty]

    def source_suffixes(self) -> set[str]:
        """The suffixes of the image files, for items whose location is a file name."""
        places = (one["image"] if isinstance(one, dict) else one for one in self._column("location"))
        names = (one[-1] if isinstance(one, list) else one for one in places)
        return {suffix_of(name) for name in names if isinstance(name, str)}

    def has_all_parts(self) -> bool:
        """Whether every item has every part, as far as the items' locations tell."""
        parts = self.schema.parts.keys()
        return not parts or all(
            isinstance(one, list) or (isinstance(one, dict) and parts <= one.keys())
            for one in self._column("location")
        )

    def source_has_captions(self) -> bool:
        return self._listing.metadata.has_captions


def store_name(recipe: Recipe, split: str) -> str:
    return _SINGLE if recipe.output.single else load_writer(recipe.output.format).store_name(split)


def added_fields(recipe: Recipe, split: str) -> dict[str, Any]:
    """The fields that packing adds to each record, with an example value of each."""
    shapes = {"bucket": [0, 0], "original_size": [0, 0]} if recipe.resize.mode == "buckets" else {}
    folds = {FOLD: 0} if recipe.split.folds and split == "train" else {}
    return shapes | folds | ({"copy": 0} if recipe.augment_in(split) else {})


def build_schema(metadata: SourceMetadata, added: Fields | None = None) -> Schema:
    arrays = metadata.array_layout
    own = {"image": FieldType.PHOTO} if arrays is None else dict.fromkeys(arrays, FieldType.ARRAY)
    infer_types(more := dict[str, str](), added or {})
    return Schema(own | metadata.types | more, metadata.skeletons)


def plan_store(recipe: ResolvedRecipe, listing: Listing, split: str, items: int, warn: Warn) -> PlannedStore:
    name, writer = store_name(recipe, split), load_writer(recipe.output.format)
    if not items:
        warn(f"The {split} split is empty: no image falls in it.")
    schema = build_schema(listing.metadata, added_fields(recipe, split))
    schema = _fit_schema_to_format(schema, recipe.output.format, warn)
    contents = _StoreContents(listing, schema, recipe, split, warn)
    if lost := contents.select_filled(writer.capabilities.list_lost_fields(schema)):
        warn(
            f"{recipe.output.format} has no place for {', '.join(lost[:10])}, so other programs will not see them. "
            "packline.open still returns them."
        )
    options = {"labels": size_names(recipe)} | writer.choose_options(contents)
    if schema.parts:
        options["parts"] = schema.parts
    entry = StoreEntry(
        version=FORMAT_VERSION,
        split=split,
        format=recipe.output.format,
        records=0,
        options=json.loads(json.dumps(options)),
        recipe=dump_for_manifest(recipe),
        schema=schema.as_json(),
        classes=contents.classes,
        skeletons=schema.skeletons,
        token="",
        index_checksum="",
        pixels=pixel_digest(recipe, split, schema.parts),
        inputs="",
    )
    planned = PlannedStore(
        name=name, entry=entry, recipe=recipe, listing=listing, items=items * recipe.copies_in(split)
    )
    return add_digests(planned)


def _fit_schema_to_format(schema: Schema, name: str, warn: Warn) -> Schema:
    """The schema without the parts that the format loses."""
    capabilities = load_writer(name).capabilities
    if capabilities.needs_boxes and not schema.boxes:
        raise UsageError(f"{name} holds boxes, and the source gives none: choose another format.")
    if capabilities.holds_parts or not schema.parts:
        return schema
    warn(f"{name} holds one picture a record, so {', '.join(schema.parts)} is left out: lmdb keeps it.")
    return Schema(
        {key: kind for key, kind in schema.types.items() if key not in schema.parts}, schema.skeletons
    )


def add_digests(store: PlannedStore) -> PlannedStore:
    items, stamps = xxhash.xxh3_128(), xxhash.xxh3_128()
    # Read in pieces, since a row at a time takes twice as long.
    sql = """SELECT group_concat(id || char(31) || fingerprint || char(31) || fields || char(10), ''),
        group_concat(stamp || char(10), '')
        FROM (SELECT * FROM chosen WHERE store = ? AND rank >= ?2 AND rank < ?2 + ?3 ORDER BY rank)"""
    rows = min(_ROWS_PER_READ, 1 + _BYTES_PER_READ // (1 + store.listing.metadata.longest_fields))
    with store.listing.connect() as db:
        for start in range(0, store.items, rows):
            for digest, piece in zip(
                (items, stamps), db.execute(sql, (store.name, start, rows)).fetchone(), strict=True
            ):
                digest.update(piece.encode())
    inputs = _hash_inputs(store, items)
    return store.with_entry(inputs=inputs, listing=hash_json([inputs, stamps.hexdigest()]))


def _hash_inputs(store: PlannedStore, items: xxhash.xxh3_128) -> str:
    """Changes whenever anything changes that could change the store. `items` has been fed a line for each."""
    entry = store.entry
    for text in store.listing.query(
        "SELECT * FROM texts WHERE split IN (?, 'train') ORDER BY rowid", entry.split
    ):
        items.update("\0".join(text).encode() + b"\n")
    limits = selection_settings(store.recipe, entry.skeletons)
    return hash_json([items.hexdigest(), entry.format, entry.options, entry.pixels, *limits])


def has_same_content(store: IndexedStore, planned: PlannedStore) -> bool:
    """Whether the store was made with these settings from these very files, whatever their times are now."""
    if not store.has_whole_index() or (index := store.open_index()).count_rows() != planned.items:
        return False
    items = xxhash.xxh3_128()
    for row, item in zip(index.rows(), planned.listing.chosen(planned.name), strict=True):
        if not is_same_file(row, item):
            return False
        items.update(f"{item.id}\x1f{row.fingerprint}\x1f{item.fields}\n".encode())
    return _hash_inputs(planned, items) == store.entry.inputs
