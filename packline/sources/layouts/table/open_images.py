"""Open Images' CSVs of boxes, image-level labels and masks. Its boxes are shares of the pixels as they are stored."""

import csv
import json
import posixpath
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain, islice

from packline.core.errors import Reason, Rejected, UsageError
from packline.core.items import ListingEntry
from packline.core.schema import Frame
from packline.sources import shapes
from packline.sources.builder import DatasetBuilder
from packline.sources.catalog import only_file
from packline.sources.labelled_images import Labels, gather_labels
from packline.sources.layouts.table.csv_file import plain_name
from packline.sources.probe import SourceProbe, read_head
from packline.sources.shapes import Shape, reject_if_malformed
from packline.storage.scratch import open_scratch, to_blob
from packline.storage.trees.base import stem_of

_HEADER = re.compile(
    rb"(?im)(?:^|\r)(?=[^\r\n]{0,300}image.?id)(?=[^\r\n]{0,300}label.?name)[^\r\n]{0,300}(confidence|mask.?path)"
)
_DESCRIPTIONS = re.compile(rb"\W{0,4}(LabelName\W+DisplayName|/[mg]/\w+\W)")
_FLAGS = {
    "isoccluded": "occluded",
    "istruncated": "truncated",
    "isdepiction": "depiction",
    "isinside": "inside",
}
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FRAME = Frame(1, 1, upright=False, normalized=True)
_SCHEMA = "CREATE TABLE rows (image BLOB, class TEXT, mask TEXT, place TEXT, cells TEXT)"
_TABLES_TO_PROBE, _LINES_TO_PROBE = 40, 20

_Row = dict[str, str]


def find_table(probe: SourceProbe) -> str | None:
    if not probe.is_tree:
        return probe.path.name if _HEADER.search(probe.own_head) else None
    return next(
        (path for path in islice(probe.paths(".csv"), _TABLES_TO_PROBE) if _HEADER.search(probe.head(path))),
        None,
    )


def scan(dataset: DatasetBuilder) -> Iterator[ListingEntry]:
    files = dataset.files
    with open_scratch(_SCHEMA) as database, gather_labels(dataset) as images:
        descriptions: dict[str, str] = {}
        for path in [file.path for file in files.of_kind(".csv")]:
            if _HEADER.search(head := read_head(dataset.tree, path)) and files.use(path):
                database.executemany("INSERT INTO rows VALUES (?, ?, ?, ?, ?)", _list_rows(dataset, path))
            elif _DESCRIPTIONS.match(head) and files.use(path):
                descriptions |= {cells[0]: cells[1] for _, cells in _read_csv(dataset, path) if cells[1:]}
        database.execute("CREATE INDEX by_image ON rows (image)")
        names = _name_classes(database, descriptions)
        # The masks come last, so that each finds its box.
        sql = "SELECT place, cells FROM rows WHERE image = ? ORDER BY mask != '', rowid"
        for file in (
            file
            for file in files.of_kind()
            if not re.search(r"(^|/)masks/|_m\w+_[0-9a-f]{8}\.png$", file.path)
        ):
            rows = database.execute(sql, (to_blob(stem_of(posixpath.basename(file.path))),)).fetchall()
            if not rows:
                dataset.warn(
                    file.path, "Images are in no table, and have no labels", "download their split's CSV"
                )
            try:
                labels: Labels | Rejected = _read_rows(
                    dataset, [(where, json.loads(row)) for where, row in rows], names
                )
            except Rejected as problem:
                labels = problem
            images.add(file.as_item(file.path, None, {}), "", labels)
        yield from images.list_items()
    yield from files.list_unused("Masks that no table lists are left out", "download their CSV")


def _read_csv(dataset: DatasetBuilder, path: str) -> Iterator[tuple[int, list[str]]]:
    with dataset.open_text(path) as text:
        first = list(islice(text, _LINES_TO_PROBE))
        reader = csv.reader(
            chain(first, text), delimiter=max(",;\t", key="".join(first).count), skipinitialspace=True
        )
        try:
            yield from ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader if any(cells))
        except csv.Error:
            raise UsageError(f"Line {reader.line_num} of {path} has a quote that is not closed.") from None


def _list_rows(dataset: DatasetBuilder, path: str) -> Iterator[tuple[bytes, str, str, str, str]]:
    """Most people download a few of the images, and the tables of all."""
    is_here, rows = lru_cache(16)(lambda name: bool(dataset.files.named(name))), _read_csv(dataset, path)
    header = next(
        (own for own in (list(map(plain_name, cells)) for _, cells in rows) if "labelname" in own), []
    )
    for number, cells in rows:
        row = dict(zip(header, cells, strict=False))
        if is_here(image := row.get("imageid", "")):
            yield (
                to_blob(image),
                row.get("labelname", ""),
                row.get("maskpath", ""),
                f"line {number} of {path}",
                json.dumps(row),
            )


def _name_classes(database: sqlite3.Connection, descriptions: dict[str, str]) -> dict[str, str]:
    """Two classes may have one description, and then each keeps its id too."""
    names = {
        key: descriptions.get(key) or key for (key,) in database.execute("SELECT DISTINCT class FROM rows")
    }
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else f"{name} ({key})" for key, name in names.items()}


def _read_rows(dataset: DatasetBuilder, rows: list[tuple[str, _Row]], names: dict[str, str]) -> Labels:
    labels = Labels(_FRAME)
    for where, row in rows:
        with reject_if_malformed(where):
            name = names[row["labelname"]]
            if "maskpath" in row:
                _add_mask(
                    dataset,
                    labels,
                    Shape(name, where, shapes.make_box(row[f"box{key}"] for key in _CORNERS)),
                    row,
                )
            elif "xmin" in row:
                attributes = {
                    word: float(row[key]) == 1
                    for key, word in _FLAGS.items()
                    if float(row.get(key) or -1) >= 0
                }
                geometry, crowd = (
                    shapes.make_box(row[key] for key in _CORNERS),
                    int(float(row.get("isgroupof") or 0) == 1),
                )
                labels.shapes.append(Shape(name, where, geometry, attributes, flags={"crowd": crowd}))
            elif float(row["confidence"]) >= 0.5:
                labels.tags = [*(labels.tags or ()), name]
            else:
                labels.tags = labels.tags or []
                labels.fields.setdefault("absent_tags", []).append(name)
    return labels


def _add_mask(dataset: DatasetBuilder, labels: Labels, shape: Shape, row: _Row) -> None:
    """A mask covers the whole picture, at a size of its own."""
    from packline.annotations.rle import encode_rle

    file = only_file(dataset.files.named(row["maskpath"]), row["maskpath"])
    if file.problem and file.problem.reason is Reason.MISSING:
        dataset.warn(shape.where, "Objects have no file for their mask", "download the masks to pack them")
        return
    dataset.files.use(file.path)

    def distance(other: Shape) -> float:
        return float(
            max(abs(a - b) for a, b in zip(shape.geometry["boxes"], other.geometry["boxes"], strict=True))
        )

    boxes = [
        one
        for one in labels.shapes
        if one.name == shape.name and "masks" not in one.geometry and distance(one) < 0.01
    ]
    if (own := min(boxes, key=distance, default=shape)) is shape:
        labels.shapes.append(shape)
    own.geometry["masks"] = encode_rle(shapes.decode_mask_file(dataset.read_bytes(file.path)))
